// The grid of results. The address holds the whole search, under the API's own names.

import { drawBox, showDetail } from "./dialogs.js";
import { filterBar } from "./filters.js";
import { api, button, failure, fileName, go, h, message, number, pictures, thumbnail, toast } from "./parts.js";

const PAGE = 60;
const MOST_RESULTS = 1000;
const pictureMarks = new Map();

export async function searchView(view, parameters, signal) {
  const picture = pictures.get(parameters.get("picture"));
  if (parameters.has("picture") && !picture) {
    return view.append(message("This search was by a picture", "A link cannot carry it. Drop or paste it again."));
  }
  const change = (edit) => {
    const next = new URLSearchParams(parameters);
    edit(next);
    go(next);
  };
  const search = { parameters, picture, change, results: [], isQuery: Boolean(picture) };
  search.isQuery ||= parameters.has("text") || parameters.has("key");

  search.marks = await marksOf(search, signal);

  const total = h("span", { className: "faint end" });
  const grid = h("div", { className: "grid", onkeydown: moveFocus });
  const foot = h("div");
  view.append(h("div", { className: "row" }, chips(search, signal)), filterBar(search, total, signal), grid, foot);

  let offset = 0;
  let hasMore = false;
  const watcher = new IntersectionObserver(([entry]) => entry.isIntersecting && hasMore && more(), { rootMargin: "900px" });
  signal.addEventListener("abort", () => watcher.disconnect());
  async function more() {
    watcher.disconnect();
    hasMore = false;
    foot.replaceChildren(message("", search.isQuery ? "Searching…" : "Loading…"));
    try {
      const k = search.isQuery ? Math.min(PAGE, MOST_RESULTS - offset) : PAGE;
      const page = await fetchPage(search, offset, k, signal);
      offset += k;
      const fresh = page.results.filter((one) => !search.results.some((seen) => seen.key === one.key));
      search.results.push(...fresh);
      grid.append(...fresh.map((result) => card(search, result)));
      if (!search.isQuery) total.textContent = `${number(page.total)} ${page.total === 1 ? "picture" : "pictures"}`;
      foot.replaceChildren(search.results.length ? "" : nothing(search));
      hasMore = page.results.length === k && (!search.isQuery || offset < MOST_RESULTS);
      if (hasMore) watcher.observe(foot);
    } catch (error) {
      if (!signal.aborted) foot.replaceChildren(failure(error, more));
    }
  }
  await more();
  const place = history.state?.scrollY ?? 0;
  const isShort = () => document.documentElement.scrollHeight < place + innerHeight;
  while (hasMore && isShort() && !signal.aborted) await more();
  if (!signal.aborted) scrollTo(0, place);
}

/** Whether each marked key is the same as the query. A picture's marks last in the page as long as it does. */
async function marksOf({ picture, parameters }, signal) {
  if (picture) {
    const name = `${parameters.get("picture")} ${parameters.get("box")}`;
    if (!pictureMarks.has(name)) pictureMarks.set(name, new Map());
    return pictureMarks.get(name);
  }
  if (!parameters.has("key")) return new Map();
  const { same, different } = await api(`/api/items/${Number(parameters.get("key"))}/marks`, { signal });
  return new Map([...same.map((key) => [key, true]), ...different.map((key) => [key, false])]);
}

function fetchPage({ parameters, picture, isQuery }, offset, k, signal) {
  const names = isQuery ? ["text", "key", "not_key", "where", "group_by"] : ["where"];
  const asked = new URLSearchParams([...[...parameters].filter(([name]) => names.includes(name)), ["k", k], ["offset", offset]]);
  if (!picture) return api(`/api/${isQuery ? "search" : "items"}?${asked}`, { signal });
  return api(`/api/search?${asked}`, { method: "POST", body: pictureForm(picture, parameters), signal });
}

function pictureForm(picture, parameters) {
  const form = new FormData();
  form.set("image", picture, "query");
  if (parameters.has("box")) form.set("box", parameters.get("box"));
  return form;
}

function nothing({ parameters, change }) {
  if (!parameters.has("where")) return message("Nothing here yet", "Add pictures with “lookalike index FOLDER”.");
  return message("Nothing passes these filters", button("Clear the filters", () => change((next) => next.delete("where"))));
}

function chips({ parameters, picture, change }, signal) {
  const chip = (source, label, remove, ...rest) =>
    h("span", { className: "chip" }, h("img", { src: source, alt: "" }), label, ...rest,
      button("×", () => change(remove), { "aria-label": `Remove: ${label}` }));
  const all = [["key", "More like this"], ["not_key", "Less like this"]].flatMap(([name, label]) =>
    parameters.getAll(name).map((key) => chip(thumbnail(Number(key)), label, (next) => next.delete(name, key))));
  if (picture) {
    const source = URL.createObjectURL(picture);
    signal.addEventListener("abort", () => URL.revokeObjectURL(source));
    const crop = button("Select a part", () => drawBox(picture, (box) => change((next) => next.set("box", box))));
    const remove = (next) => ["picture", "box"].forEach((name) => next.delete(name));
    all.unshift(chip(source, parameters.has("box") ? "Part of your picture" : "Your picture", remove, crop));
  }
  return all;
}

/** Where a table names no caption: its title or name, else its longest phrase. */
function productName({ metadata }) {
  const column = Object.keys(metadata).find((name) => /^(product[ _]?)?(title|name)$/i.test(name));
  if (column && typeof metadata[column] === "string") return metadata[column];
  const phrases = Object.values(metadata).filter((value) => typeof value === "string" && value.split(" ").length > 2);
  return phrases.sort((a, b) => b.length - a.length)[0];
}

function card(search, result) {
  const name = result.id === result.path ? fileName(result.path) : result.id;
  const title = result.captions[0] ?? (result.id === result.path ? null : productName(result)) ?? name;
  const image = h("img", { src: result.thumbnail, alt: title, loading: "lazy", draggable: false });
  const open = button(image, () => showDetail(search, result, steering), { className: "open" });
  return h("div", { className: "card" }, open,
    search.isQuery && h("span", { className: "score", title: "Cosine: higher is closer" }, result.score.toFixed(3)),
    h("div", { className: "line", dir: "auto", title }, title),
    h("div", { className: "actions" }, steering(search, result)),
    teaching(search, result));
}

function steering({ change, isQuery }, { key }) {
  const steer = (name) => () => change((next) => {
    ["key", "not_key"].forEach((one) => next.delete(one, key));
    next.append(name, key);
  });
  return [button("More like this", steer("key")), isQuery && button("Less like this", steer("not_key"))];
}

/** A mark compares a result with the query's own picture: the uploaded one, else the first item. */
function teaching({ picture, parameters, marks }, { key }) {
  const asker = parameters.get("key");
  if (!picture && (!asker || Number(asker) === key)) return null;
  const buttons = [["Same", true], ["Different", false]].map(([label, same]) =>
    button(label, async ({ currentTarget: pressed }) => {
      const isOn = pressed.ariaPressed !== "true";
      const form = picture ? pictureForm(picture, parameters) : new FormData();
      if (!picture) form.set("query_key", asker);
      if (isOn) form.set("same", same);
      form.set("key", key);
      try {
        await api("/api/marks", { method: "POST", body: form });
        marks.set(key, isOn ? same : null);
        for (const one of buttons) one.ariaPressed = isOn && one === pressed;
      } catch (error) {
        toast(`Not saved: ${error.message}`);
      }
    }, { className: label.toLowerCase(), "aria-pressed": marks.get(key) === same, title: "Teach: is this the same thing as the query?" }));
  return h("div", { className: "actions" }, buttons);
}

function moveFocus({ key, target, currentTarget: grid }) {
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  const place = [...grid.children].indexOf(target.closest(".card"));
  if (step) grid.children[place + step]?.querySelector(".open").focus();
}
