// The service's HTTP API, and the token that changes may need.

import { decode } from "./feed.js";

/** A change that the service would not make. `field` is a dotted path, or null. */
export class Refusal extends Error {
  constructor(reason, field = null, status = 0) {
    super(reason);
    this.field = field;
    this.status = status;
  }
}

// Kept only while the page is open, so that a shared screen does not remember it.
let token = null;

export async function read(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(10_000) });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

/** One message in the feed's form, of what the page's address chooses. Throws a Refusal. */
export async function readMessage(path) {
  const address = new URL(path, location.href);
  for (const [name, value] of new URLSearchParams(location.search)) address.searchParams.set(name, value);
  const response = await fetch(address, { signal: AbortSignal.timeout(30_000) }).catch((error) => {
    throw new Refusal(`the request did not get through (${error.message})`);
  });
  if (!response.ok) throw await refusalOf(response);
  return decode(await response.arrayBuffer());
}

async function refusalOf(response) {
  const answer = await response.json().catch(() => ({}));
  return new Refusal(answer.error ?? `the service answered ${response.status}`, answer.field, response.status);
}

function askForToken() {
  const dialog = document.getElementById("token");
  const input = dialog.querySelector("input");
  dialog.querySelector("p").textContent = token
    ? "That token was not accepted."
    : "It is kept until this page is closed or reloaded.";
  dialog.querySelector("button[type=button]").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      resolve(dialog.returnValue === "send" ? input.value.trim() : null);
      input.value = "";
    };
  });
}

async function send(method, path, body) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body) {
    headers["Content-Type"] = body instanceof Blob ? "application/octet-stream" : "application/merge-patch+json";
  }
  try {
    return await fetch(path, { method, headers, body: body instanceof Blob ? body : JSON.stringify(body) });
  } catch (error) {
    token = null;
    throw new Refusal(`the request did not get through (${error.message})`);
  }
}

/** Asks for the token if the service wants one, and returns the response. Throws a Refusal. */
export async function sendWithToken(method, path, body) {
  let response = await send(method, path, body);
  while (response.status === 401) {
    token = await askForToken();
    if (!token) throw new Refusal("no token was given, so nothing was changed");
    response = await send(method, path, body);
  }
  if (!response.ok) throw await refusalOf(response);
  return response;
}

/** Returns the settings' new state. Throws a Refusal. */
export async function change(method, path, body) {
  return (await sendWithToken(method, path, body)).json();
}
