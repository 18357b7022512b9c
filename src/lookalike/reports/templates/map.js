"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");
const images = [];
let view, chosen = null, requested = false;

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const column = () => ($("column").value ? data.columns[$("column").value] : null);
const colour = (item) => (column() ? column().legend[column().entries[item]][1] : data.plain);
const isShown = (item) => chosen === null || column().entries[item] === chosen;
const onScreen = ([x, y]) => [view.x + x * view.size, view.y + y * view.size];

function redraw() {
  if (!requested) requestAnimationFrame(draw);
  requested = true;
}

function draw() {
  requested = false;
  canvas.width = innerWidth * devicePixelRatio;
  canvas.height = innerHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const places = data.points.map(onScreen);
  for (const [item, , ...point] of data.captions) {
    if (!isShown(item)) continue;
    const [x, y] = onScreen(point);
    pen.strokeStyle = colour(item) + "66";
    pen.fillStyle = colour(item);
    pen.stroke(new Path2D(`M${places[item]}L${x},${y}`));
    pen.fill(new Path2D(`M${x},${y - 4}l4,7h-8z`));
  }
  places.forEach(([x, y], item) => {
    pen.fillStyle = isShown(item) ? colour(item) + "cc" : "#88888822";
    pen.beginPath();
    pen.arc(x, y, 3.5, 0, 2 * Math.PI);
    pen.fill();
  });
  if ($("pictures").checked) drawPictures(places);
}

// Thumbnails stand wherever there is room, so zooming in shows more of them.
function drawPictures(places) {
  const side = Math.min(88, 30 + view.size / 90);
  const reach = side * (data.captions.length ? 2 : 1) + 6;
  const taken = [];
  places.forEach(([x, y], item) => {
    const isOutside = x < -side || y < -side || x > innerWidth + side || y > innerHeight + side;
    if (isOutside || !data.thumbnails[item] || !isShown(item)) return;
    if (taken.some(([a, b]) => Math.abs(x - a) < reach && Math.abs(y - b) < reach)) return;
    taken.push([x, y]);
    const image = (images[item] ??= element("img", { onload: redraw, src: data.thumbnails[item] }));
    if (!image.naturalWidth) return;
    const scale = side / Math.max(image.naturalWidth, image.naturalHeight);
    const width = image.naturalWidth * scale, height = image.naturalHeight * scale;
    pen.fillStyle = colour(item);
    pen.fillRect(x - width / 2 - 2, y - height / 2 - 2, width + 4, height + 4);
    pen.drawImage(image, x - width / 2, y - height / 2, width, height);
  });
}

function showWhole() {
  const size = Math.max(100, Math.min(innerWidth, innerHeight) - 90);
  view = { size, x: (innerWidth - size) / 2, y: (innerHeight - size) / 2 + 10 };
  redraw();
}

function zoom(factor, x = innerWidth / 2, y = innerHeight / 2) {
  factor = Math.min(Math.max(view.size * factor, 100), 1e6) / view.size;
  view = { size: view.size * factor, x: x - (x - view.x) * factor, y: y - (y - view.y) * factor };
  redraw();
}

function move(right, down) {
  view.x += right;
  view.y += down;
  redraw();
}

function showDetails(x, y) {
  let nearest = null, least = 24;
  const marks = [...data.points.entries(), ...data.captions.map(([item, , ...point]) => [item, point])];
  for (const [item, point] of marks) {
    const [a, b] = onScreen(point), distance = Math.hypot(x - a, y - b);
    if (distance < least && isShown(item)) [nearest, least] = [item, distance];
  }
  if (nearest === null) return;
  const values = Object.entries(data.columns).filter(([, { values }]) => values[nearest]);
  const lines = [data.names[nearest], ...values.map(([name, { values }]) => `${name}: ${values[nearest]}`)];
  const caption = data.captions.find(([item]) => item === nearest)?.[1];
  if (caption && !lines.some((line) => line.endsWith(caption))) lines.push(caption);
  $("details").replaceChildren(
    ...(data.thumbnails[nearest] ? [element("img", { src: data.thumbnails[nearest], alt: "" })] : []),
    ...lines.map((textContent) => element("div", { textContent, dir: "auto" })),
  );
}

function showLegend() {
  const buttons = (column()?.legend ?? []).map(([text, shade], entry) => {
    const button = element("button", { ariaPressed: String(entry === chosen), title: "Show only these" });
    button.append(element("span", { textContent: "● ", style: `color:${shade}` }), text);
    button.onclick = () => {
      chosen = chosen === entry ? null : entry;
      showLegend();
      $("legend").children[entry].focus();
    };
    return button;
  });
  $("legend").replaceChildren(...buttons);
  redraw();
}

$("column").append(...Object.keys(data.columns).map((name) => new Option(name, name)));
$("column").value = data.colourBy ?? "";
$("column").onchange = () => {
  chosen = null;
  showLegend();
};
$("pictures").onchange = redraw;
$("closer").onclick = () => zoom(1.6);
$("farther").onclick = () => zoom(1 / 1.6);
$("whole").onclick = onresize = showWhole;
canvas.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), event.clientX, event.clientY);
};
canvas.onpointerdown = (event) => showDetails(event.clientX, event.clientY);
canvas.onpointermove = (event) =>
  event.buttons ? move(event.movementX, event.movementY) : showDetails(event.clientX, event.clientY);
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
  if (step) move(...step);
};
showWhole();
showLegend();
