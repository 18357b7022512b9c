// One item close up, and drawing a box on a picture.

import { button, go, h, remember, showDialog, toast } from "./parts.js";

const closer = () => button("Close", () => document.getElementById("dialog").close(), { className: "end" });

export function showDetail(search, result, steering) {
  const source = `/api/items/${result.key}/picture`;
  const facts = [
    ...(search.isQuery ? [["score", result.score.toFixed(4)]] : []),
    ...(result.id === result.path ? [] : [["id", result.id]]),
    ...Object.entries(result.metadata),
    ...(result.path ? [["file", result.path]] : []),
  ];
  const rows = facts.map(([name, value]) =>
    h("tr", {}, h("th", { dir: "auto" }, name), h("td", { dir: "auto" }, [value].flat().join(", "))));
  const byPart = button("Search by a part", async () => {
    const picture = await (await fetch(source)).blob();
    drawBox(picture, (box) => go(new URLSearchParams({ picture: remember(picture), box })));
  });
  const dialog = showDialog(
    h("div", { className: "row" }, steering(search, result), byPart, closer()),
    h("div", { className: "detail" }, h("img", { src: source, alt: "" }), h("div", {}, h("table", {}, rows))));
  dialog.querySelector(".end").focus();
  dialog.onkeydown = ({ key }) => {
    const next = search.results[search.results.indexOf(result) + { ArrowLeft: -1, ArrowRight: 1 }[key]];
    if (next) showDetail(search, next, steering);
  };
}

/** Calls `done` with x_1,y_1,x_2,y_2 in the picture's own pixels. */
export function drawBox(picture, done) {
  const image = h("img", { src: URL.createObjectURL(picture), alt: "", draggable: false });
  const frame = h("div");
  const stage = h("div", { className: "stage", tabIndex: 0, "aria-label": "The part to search by" }, image, frame);
  let corners = [0.25, 0.25, 0.75, 0.75]; // in shares of the picture
  const ordered = () => [Math.min, Math.max].flatMap((pick) => [pick(corners[0], corners[2]), pick(corners[1], corners[3])]);
  const place = (next) => {
    corners = next.map((share) => Math.min(1, Math.max(0, share)));
    const [left, top, right, bottom] = ordered();
    frame.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
  };
  const pointer = ({ clientX, clientY }) => {
    const { left, top, width, height } = image.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  };
  const finish = () => {
    const box = ordered().map((share, n) => Math.round(share * (n % 2 ? image.naturalHeight : image.naturalWidth)));
    if (box[2] - box[0] > 3 && box[3] - box[1] > 3) done(box.join(","));
    else place([0.25, 0.25, 0.75, 0.75]);
  };
  stage.onpointerdown = (event) => {
    stage.setPointerCapture(event.pointerId);
    place([...pointer(event), ...pointer(event)]);
  };
  stage.onpointermove = (event) => stage.hasPointerCapture(event.pointerId) && place([...corners.slice(0, 2), ...pointer(event)]);
  stage.onpointerup = finish;
  stage.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (step) place(corners.map((share, n) => share + (event.shiftKey && n < 2 ? 0 : 0.025 * step[n % 2])));
    if (event.key === "Enter") finish();
    if (step || event.key === "Enter") event.preventDefault();
  };
  place(corners);
  const hint = h("span", { className: "faint" }, "Drag over the part to search by. Or: arrows move the box, Shift resizes it, Enter searches.");
  const dialog = showDialog(h("div", { className: "row" }, hint, closer()), stage);
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {
    dialog.close();
    toast("This browser cannot show that kind of picture. Save it as a JPEG to select a part.");
  };
  stage.focus();
}
