// The search box, pictures that are dropped or pasted, and which view the address names.

import { api, failure, go, number, pictures, remember, toast } from "./parts.js";
import { duplicatesView, mapView, teachView } from "./review.js";
import { searchView } from "./search.js";

const views = { search: searchView, map: mapView, duplicates: duplicatesView, teach: teachView };
const [main, text, file, banner] = ["view", "text", "file", "banner"].map((id) => document.getElementById(id));
let shown = new AbortController();

async function show() {
  shown.abort();
  const { signal } = (shown = new AbortController());
  const parameters = new URLSearchParams(location.search);
  const name = Object.hasOwn(views, parameters.get("view")) ? parameters.get("view") : "search";
  text.value = parameters.get("text") ?? "";
  document.title = text.value ? `${text.value} · Lookalike` : "Lookalike";
  document.getElementById("dialog").close();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === name ? "page" : null;
  const view = document.createElement("div");
  main.replaceChildren(view);
  try {
    await views[name](view, parameters, signal);
  } catch (error) {
    if (!signal.aborted) view.replaceChildren(failure(error, show));
  }
}

/** Filters outlast the query. */
function kept(...more) {
  const names = ["where", "group_by", ...more];
  return new URLSearchParams([...new URLSearchParams(location.search)].filter(([name]) => names.includes(name)));
}

function searchByPicture(picture) {
  if (!picture) return toast("That is not a picture file. Save the picture first, then drop it here.");
  const parameters = kept();
  parameters.set("picture", remember(picture));
  go(parameters);
}

/** While the server indexes, say so, and show the first pictures as they come. */
async function watchIndexing(wasEmpty = false) {
  const info = await api("/api/info").catch(({ status, message }) => {
    const state = { 503: "running", 409: "failed" }[status]; // there is no collection yet
    return state && { items: 0, indexing: { state, error: message } };
  });
  if (!info) return;
  const isRunning = info.indexing.state === "running";
  banner.hidden = !isRunning && info.indexing.state !== "failed";
  banner.textContent = isRunning
    ? `Indexing: ${number(info.items)} so far. You can search those already.`
    : `Indexing stopped: ${info.indexing.error}`;
  if (wasEmpty && info.items) show();
  if (isRunning) setTimeout(watchIndexing, 2000, !info.items);
}

document.getElementById("ask").onsubmit = (event) => {
  event.preventDefault();
  const parameters = kept("picture", "box", "key", "not_key");
  if (!pictures.has(parameters.get("picture"))) ["picture", "box"].forEach((name) => parameters.delete(name));
  if (text.value.trim()) parameters.set("text", text.value.trim());
  go(parameters);
};
document.getElementById("choose").onclick = () => file.click();
file.onchange = () => {
  if (file.files.length) searchByPicture(file.files[0]);
  file.value = "";
};
addEventListener("paste", (event) => event.clipboardData.files.length && searchByPicture(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  searchByPicture(event.dataTransfer.files[0]);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    text.select();
  }
});
for (const link of document.querySelectorAll("header a")) {
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(new URL(link.href).searchParams);
  };
}
history.scrollRestoration = "manual"; // the browser would try it before the results are there
addEventListener("popstate", show);
show();
watchIndexing();
