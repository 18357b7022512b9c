// Filters made from the collection's own columns.

import { api, button, h, number } from "./parts.js";

let known = { at: 0 };

export function filterBar(search, total, signal) {
  const bar = h("div", { className: "row filters" });
  if (Date.now() - known.at > 30_000) known = { at: Date.now(), answer: api("/api/facets") };
  known.answer.then(({ facets }) => {
    if (signal.aborted) return;
    const shown = new Set();
    const controls = facets.map((facet) => (facet.values.length ? choice : range)(search, facet, shown));
    const others = search.parameters.getAll("where").filter((where) => !shown.has(where));
    const clear = (where) => button(`${where} ×`, () => replace(search, where), { className: "chosen", dir: "auto" });
    bar.append(...[...controls, ...others.map(clear), grouping(search, facets), total].filter(Boolean));
  }, () => (known = { at: 0 })); // the grid says what is wrong
  return bar;
}

function replace({ change }, old, fresh) {
  change((next) => {
    if (old) next.delete("where", old);
    if (fresh) next.append("where", fresh);
  });
}

/** The value that the address has for a column and a sign. Quotes keep a value's first sign from being read as one. */
function current({ parameters }, start, shown) {
  const where = parameters.getAll("where").find((one) => one.startsWith(`${start}"`) && one.endsWith('"'));
  shown.add(where);
  return [where, where?.slice(start.length + 1, -1) ?? ""];
}

/** Whether a column sorts items into groups, as a colour does and a title does not. */
function groups(values) {
  const shared = values.reduce((sum, [, count]) => sum + (count > 1 ? count : -1), 0);
  return values.length > 1 && shared > 0;
}

function choice(search, { column, values }, shown) {
  if (!groups(values)) return null;
  const [where, chosen] = current(search, `${column}=`, shown);
  const options = values.map(([value, count]) => h("option", { value, selected: value === chosen }, `${value} (${number(count)})`));
  const onchange = ({ target }) => replace(search, where, target.value && `${column}="${target.value}"`);
  return h("select", { onchange, dir: "auto", className: where ? "chosen" : "", "aria-label": column },
    h("option", { value: "" }, `Any ${column}`), options);
}

function range(search, { column, type, lowest, highest }, shown) {
  if (lowest === highest) return null;
  const ends = [[">=", "from", lowest], ["<=", "to", highest]].map(([sign, label, end]) => {
    const [where, value] = current(search, column + sign, shown);
    const apply = ({ target }) => target.value !== value && replace(search, where, target.value && `${column}${sign}"${target.value}"`);
    const input = h("input", { type, value, step: "any", placeholder: end, "aria-label": `${column} ${label}` });
    input.onblur = apply; // a date reports a change with each digit of its year
    input.onkeydown = (event) => event.key === "Enter" && input.blur();
    input.classList.toggle("chosen", Boolean(where));
    return input;
  });
  return h("span", { className: "range" }, h("span", { className: "faint", dir: "auto" }, column), ends[0], "–", ends[1]);
}

function grouping({ isQuery, parameters, change }, facets) {
  const columns = facets.filter((facet) => groups(facet.values)).map((facet) => [facet.column, `One for each ${facet.column}`]);
  const options = [["", "One for each product"], ["path", "Every picture"], ...columns].map(([value, label]) =>
    h("option", { value, selected: value === (parameters.get("group_by") ?? "") }, label));
  const onchange = ({ target }) => change((next) => (target.value ? next.set("group_by", target.value) : next.delete("group_by")));
  return isQuery && h("select", { onchange, "aria-label": "Grouping" }, options);
}
