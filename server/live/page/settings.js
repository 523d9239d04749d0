// The drawer in which the service's settings are shown and changed.

import { change, read } from "./api.js";
import { shownDetector } from "./detectors.js";
import { button, element, setPressed, setText } from "./dom.js";
import { control, editedControls, fieldRow, formOf, leavesOf, patchOf, sourceBadge, spell } from "./fields.js";
import { reductionCards } from "./reductions_editor.js";

const byId = (id) => document.getElementById(id);

function precedenceOf({ revision, persistent, file, access }) {
  const order = `Revision ${revision}. A change wins over a flag, and a flag over ${file ?? "the file"}.`;
  if (access === "read_only") return `${order} This service takes no changes.`;
  return `${order} Changes ${persistent ? "are saved, and outlast" : "are not saved, and end with"} a restart.`;
}

/** The service puts the time before an upload's name. */
function describeFile(path) {
  const name = path.split("::")[0].split("/").at(-1);
  const upload = /^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)\d\dZ-[0-9a-f]{8}_(.*)$/.exec(name);
  if (!upload) return name;
  const [, year, month, day, hour, minute, given] = upload;
  const time = new Date(Date.UTC(year, month - 1, day, hour, minute));
  return `${given}, uploaded ${time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;
}

export class Settings {
  state = null;
  /** From the API's description, which the service makes from its settings' declarations. */
  schemas = null;
  #form = byId("edits");

  constructor(model) {
    this.model = model;
    byId("open-settings").onclick = ({ target }) => {
      byId("settings").hidden = !byId("settings").hidden;
      setPressed(target, !byId("settings").hidden);
      this.follow();
    };
    this.#form.onsubmit = (event) => {
      event.preventDefault();
      if (editedControls(this.#form).length > 0) this.patch(patchOf(this.#form), { keepEdits: false });
    };
    this.#form.onreset = (event) => {
      event.preventDefault();
      this.#report("");
      this.#show({ keepEdits: false });
    };
    byId("held").querySelector("button").onclick = () => this.#attempt("DELETE", "api/config/held");
  }

  async load() {
    this.schemas ??= (await read("api/openapi.json")).components.schemas;
    const state = await read("api/config/state");
    if (JSON.stringify(state) !== JSON.stringify(this.state)) {
      this.state = state;
      this.#show();
    }
    return state;
  }

  /** Keeps an open drawer up with changes made elsewhere. A lost service shows in the status bar. */
  async follow() {
    if (!byId("settings").hidden) await this.load().catch(() => null);
  }

  patch(patch, options) {
    return this.#attempt("PATCH", `api/config?${this.#query()}`, patch, options);
  }

  badge(path) {
    const undo = () => this.#attempt("DELETE", `api/config/changes/${encodeURIComponent(path)}`);
    return sourceBadge(this.state.sources[path] ?? "default", undo);
  }

  refuse({ field, message }) {
    this.#report(`Refused${field ? ` (${field})` : ""}: ${message}`, true);
    const input = [...this.#form.querySelectorAll("[data-path]")].find(({ dataset }) => dataset.path === field);
    input?.setAttribute("aria-invalid", "true");
    input?.focus();
  }

  #query(parameters = {}) {
    return new URLSearchParams(byId("hold").checked ? { ...parameters, when: "next_series" } : parameters);
  }

  async #attempt(method, path, body, options) {
    this.#report("Applying…");
    try {
      this.state = await change(method, path, body);
    } catch (error) {
      this.refuse(error);
      return;
    }
    this.#show(options);
    const held = method !== "DELETE" && byId("hold").checked && this.state.held;
    this.#report(held ? "Held until the next series." : `Revision ${this.state.revision} applies from the next frame.`);
  }

  #report(text, refused = false) {
    setText(byId("outcome"), text);
    byId("outcome").classList.toggle("refused", refused);
    for (const input of this.#form.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
  }

  #show({ keepEdits = true } = {}) {
    if (!this.state || !this.schemas) return;
    const { settings, held } = this.state;
    const edits = keepEdits ? editedControls(this.#form).map(({ id, value }) => [id, value]) : [];
    const focused = document.activeElement?.id;

    setText(byId("precedence"), precedenceOf(this.state));
    byId("held").hidden = !held;
    const heldKeys = leavesOf(held ?? {}).map(([path, value]) => `${path} = ${spell(value) || "unset"}`);
    setText(byId("held").querySelector("span"), `Held for the next series: ${heldKeys.join("; ")}`);
    const row = ({ key, label, upload, preset, ...how }) => {
      // Of several detectors, the one that is shown has its own files, and whatever else its table states.
      const own = settings.detectors?.[shownDetector()];
      const detector = own && (how.aboutFiles || key in own) ? shownDetector() : "";
      const [path, value] = [detector ? `detectors.${detector}.${key}` : key, own?.[key] ?? settings[key]];
      const badge = this.badge(own?.[key] === undefined ? key : path);
      if (upload) return this.#fileRow({ key, label, detector, value, badge });
      return fieldRow(label, control(path, value ?? preset, how), badge);
    };
    const form = formOf(this.schemas);
    byId("main-fields").replaceChildren(...form.filter((field) => !field.aboutFiles).map(row));
    byId("files").replaceChildren(...form.filter((field) => field.aboutFiles).map(row));
    byId("reductions").replaceChildren(...reductionCards(this));
    const line = ([path, value]) =>
      element("tr", {}, ...[path, spell(value), this.badge(path)].map((cell) => element("td", {}, cell)));
    byId("all-settings").querySelector("table").replaceChildren(...leavesOf(settings).map(line));

    for (const [id, value] of edits) {
      const input = id && byId(id);
      if (input) Object.assign(input, { value }).classList.add("edited");
    }
    if (focused && this.#form.contains(byId(focused))) byId(focused).focus();
  }

  #fileRow({ key, label, detector, value, badge }) {
    const paths = [value || []].flat();
    const whose = detector ? { detector } : {};
    const cleared = detector ? { detectors: { [detector]: { [key]: false } } } : { [key]: null };
    const picker = element("input", { type: "file", hidden: true, name: key });
    picker.onchange = async () => {
      const [file] = picker.files;
      if (file) await this.#attempt("PUT", `api/uploads/${key}?${this.#query({ name: file.name, ...whose })}`, file);
      picker.value = "";
    };
    const upload = button("Upload", () => picker.click(), { ariaLabel: `Upload: ${label}` });
    const clear = button("Clear", () => this.patch(cleared), {
      ariaLabel: `Clear: ${label}`,
      hidden: paths.length === 0,
    });
    const buttons = element("div", { className: "upload" }, upload, clear, picker);
    if (key === "background") {
      const last = detector ? { detectors: { [detector]: { background: "last" } } } : { background: "last" };
      upload.after(button("Last series", () => this.patch(last), { title: "Subtract it from all that follow" }));
    }
    const names = element(
      "span",
      { className: "file-name", title: paths.join("\n"), hidden: paths.length === 0 },
      paths.map(describeFile).join("\n"),
    );
    return element("div", { className: "field" }, element("span", {}, label), buttons, badge, names);
  }
}
