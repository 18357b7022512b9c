// The views that wait for a job on the server: the map, duplicates and teaching.

import { api, button, failure, fileName, finished, h, message, number, thumbnail, toast } from "./parts.js";

/** Show a job's result, and start the job first if it has none or `again` is set. */
async function present(view, path, signal, waiting, render, again = false, query = "") {
  const rerun = (next = query) => present(view, path, signal, waiting, render, true, next);
  view.replaceChildren(message(...waiting));
  try {
    const { state } = await api(path, { signal });
    if (again || state === "idle" || state === "failed") await api(path + query, { method: "POST", signal });
    view.replaceChildren(...render((await finished(path, signal)).result, rerun));
  } catch (error) {
    if (!signal.aborted) view.replaceChildren(failure(error, () => rerun()));
  }
}

export function mapView(view, _, signal) {
  return present(view, "/api/map", signal, ["Drawing the map…", "This takes some seconds."], (_, rerun) => [
    h("div", { className: "row" }, h("span", { className: "faint" }, "Pictures that look alike lie together."),
      button("Draw again", () => rerun(), { className: "end" })),
    h("iframe", { src: "/api/map/page", title: "The map" }),
  ]);
}

export function duplicatesView(view, _, signal) {
  const waiting = ["Looking for duplicates…", "The first run compares all pictures, and later ones only the new. You can leave this page."];
  return present(view, "/api/duplicates", signal, waiting, ({ groups, summary }, rerun) => [
    h("div", { className: "row" }, h("div", {}, groups.length ? summary.map((line) => h("div", {}, line)) : ""),
      button("Check again", () => rerun(""), { className: "end" }), button("Include bursts", () => rerun("?similar=true"))),
    groups.length
      ? h("p", { className: "faint" }, "Nothing is moved from here. “lookalike duplicates --move-to FOLDER” puts extra files aside.")
      : message("No duplicates", "After you add pictures, check again."),
    ...groups.map(group),
  ]);
}

function group({ kind, files, reason, size }) {
  const cards = files.map((file, place) => {
    const distinct = button("Not a duplicate", async () => {
      const body = JSON.stringify({ first: files[0].key, second: file.key });
      try {
        await api("/api/duplicates/distinct", { method: "POST", headers: { "Content-Type": "application/json" }, body });
        Object.assign(distinct, { textContent: "Remembered", disabled: true });
      } catch (error) {
        toast(`Not saved: ${error.message}`);
      }
    });
    const image = h("img", { src: thumbnail(file.key), alt: fileName(file.path), loading: "lazy" });
    return h("div", { className: "card" },
      h("a", { className: "open", href: `/api/items/${file.key}/picture`, target: "_blank" }, image),
      h("div", { className: "line", dir: "auto", title: file.path }, fileName(file.path)),
      h("div", { className: "line faint", dir: "auto", title: file.path }, `in ${file.path.split(/[\\/]/).at(-2) ?? ""}`),
      h("div", { className: "line faint" }, `${file.width}×${file.height}, ${number(Math.ceil(file.bytes / 1000))} kB`),
      file.stays ? h("div", { className: "line keep", title: file.stays }, `Stays: ${file.stays}`) : "",
      place ? h("div", { className: "actions" }, distinct) : h("div", { className: "line keep" }, "Keep"));
  });
  const more = size > files.length ? ` Showing ${files.length} of ${number(size)}.` : "";
  return h("section", { className: "group" },
    h("h2", {}, kind, " ", h("span", { className: "faint" }, `Keep the first: ${reason}.${more}`)),
    h("div", { className: "grid" }, cards));
}

export async function teachView(view, _, signal) {
  const [info, last] = await Promise.all([api("/api/info", { signal }), api("/api/tune", { signal })]);
  const outcome = h("div");
  const wait = async (path, query, title, then) => {
    outcome.replaceChildren(message(title));
    try {
      await api(path + query, { method: "POST", signal });
      await then((await finished(path, signal)).result);
    } catch (error) {
      if (!signal.aborted) outcome.replaceChildren(failure(error, () => wait(path, query, title, then)));
    }
  };
  const switchModel = (query) => wait("/api/switch", query, "Switching…", async () => {
    await teachView(view, _, signal);
    toast("Switched. Searches use it now.");
  });
  const showTuned = (tuned) => outcome.replaceChildren(...beforeAndAfter(tuned, () => switchModel("")));
  const tune = () => wait("/api/tune", "", "Tuning…", showTuned);

  view.replaceChildren(h("div", { className: "prose" },
    h("h1", {}, "Teach it what “the same” means"),
    h("p", {}, "Search by a picture, or press “More like this”, then mark results as Same or Different. " +
      "Do that for a few dozen things. With no marks, tuning uses the collection's own labels or captions."),
    h("table", {},
      h("tr", {}, h("th", {}, "Marks"), h("td", {}, `${number(info.marks.same)} same, ${number(info.marks.different)} different `,
        info.marks.same + info.marks.different > 0 && h("a", { href: "/api/marks" }, "Download"))),
      h("tr", {}, h("th", {}, "Model"), h("td", { dir: "auto" }, fileName(info.model)))),
    h("p", { className: "row" }),
    h("div", { className: "row" }, button("Tune", tune, { className: "primary" }),
      info.previous_model && button(`Go back to ${fileName(info.previous_model)}`, () => switchModel("?back=true"))),
    outcome));
  if (last.state === "done") showTuned(last.result);
  if (last.state === "running") tune();
}

function beforeAndAfter({ before, after, improved, tests }, use) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const names = { "recall@1": "The first result is right", "recall@5": "One of the first five is", "map@r": "All matches come first (MAP@R)" };
  const row = (tag, ...cells) => h("tr", {}, cells.map((cell) => h(tag, {}, cell)));
  return [
    h("h2", {}, improved ? "Tuning helped" : "Tuning did not clearly help"),
    h("table", {}, row("th", "", "Before", "After"),
      Object.entries(names).map(([name, label]) => row("td", label, percent(before[name]), percent(after[name])))),
    h("p", { className: "faint" }, `Measured on ${number(tests[0].queries)} queries that it was not taught with.`),
    improved ? button("Use the tuned model", use, { className: "primary" }) : h("p", {}, "Mark more results, then tune again."),
  ];
}
