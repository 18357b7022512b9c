// What all views are made of. Users' text only ever becomes a text node or a property, never markup.

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const button = (label, onclick, more = {}) => h("button", { type: "button", onclick, ...more }, label);
export const message = (title, ...rest) => h("div", { className: "message", role: "status" }, h("b", {}, title), ...rest);
export const number = (value) => value.toLocaleString("en");
export const fileName = (path) => path.split(/[\\/]/).pop();
export const thumbnail = (key) => `/api/items/${key}/thumbnail`;

export async function api(path, options = {}) {
  let answer;
  try {
    answer = await fetch(path, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The server does not answer. Check that “lookalike serve” is still running.");
  }
  const body = answer.status === 204 ? null : await answer.json().catch(() => ({}));
  if (!answer.ok) throw Object.assign(new Error(body.error ?? answer.statusText), { status: answer.status });
  return body;
}

export function failure(error, again) {
  if (error.status !== 401) {
    return message("That did not work", h("div", { dir: "auto" }, error.message), button("Try again", again));
  }
  const token = h("input", { name: "token", type: "password", required: true, "aria-label": "Token" });
  const form = h("form", { action: "/" }, token, " ", h("button", { className: "primary" }, "Sign in"));
  return message("Sign in", "Open the link that “lookalike serve” printed, or give its token.", form);
}

let toastTimer;
export function toast(text) {
  const element = Object.assign(document.getElementById("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 5000);
}

/** The result of a job on the server, once it has one. */
export async function finished(path, signal) {
  for (;;) {
    const job = await api(path, { signal });
    if (job.state === "failed") throw new Error(job.error);
    if (job.state !== "running") return job;
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}

export function showDialog(...children) {
  const dialog = document.getElementById("dialog");
  dialog.replaceChildren(...children);
  dialog.onclick = (event) => event.target === dialog && event.detail && dialog.pressed && dialog.close();
  dialog.onpointerdown = (event) => (dialog.pressed = event.target === dialog);
  dialog.onkeydown = null;
  if (!dialog.open) dialog.showModal();
  return dialog;
}

/** Query pictures, by the name that stands for each in the address. They last as long as the page. */
export const pictures = new Map();

export function remember(picture) {
  const name = Date.now().toString(36);
  pictures.set(name, picture);
  return name;
}

export function go(parameters) {
  document.getElementById("dialog").close();
  history.replaceState({ scrollY }, ""); // for the way back
  history.pushState(null, "", parameters.size ? `/?${parameters}` : "/");
  dispatchEvent(new PopStateEvent("popstate"));
}
