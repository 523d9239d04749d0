// The button that saves the service's set-up.

import { read, sendWithToken } from "./api.js";
import { button } from "./dom.js";
import { saveFile } from "./download.js";
import { setNotices } from "./notices.js";

async function saveSetup() {
  const open = await fetch("api/setup");
  // Uploaded files need what a change needs.
  const response = open.status === 403 ? await sendWithToken("POST", "api/setup") : open;
  if (!response.ok) throw new Error((await response.json()).error);
  const [, name] = /filename="(.*)"/.exec(response.headers.get("Content-Disposition"));
  saveFile(name, await response.blob());
  const { notes } = await read("api/setup/notes");
  const unpack = name.endsWith(".zip") ? " with the uploaded files. Unpack it, and repeat" : ". Repeat";
  const saved = `Saved ${name}${unpack} the results with: ringstream reduce … --config setup.toml`;
  return [["news", saved], ...notes.map((note) => ["warning", note])];
}

export function addSetupButton() {
  const save = async () => {
    control.disabled = true;
    setNotices("setup", []);
    setNotices("setup", await saveSetup().catch(({ message }) => [["error", `The set-up was not saved: ${message}`]]));
    control.disabled = false;
  };
  const control = button("Save set-up", save, {
    className: "needs-service",
    title: "Save the settings and the uploaded files, with which reduce repeats these results",
  });
  document.getElementById("open-settings").before(control);
}
