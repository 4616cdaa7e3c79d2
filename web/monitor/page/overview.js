// All streams. The server searches and sorts; only the rows near the screen are fetched and drawn.

import { Loop, request } from "./api.js";
import { answered, failed } from "./connection.js";
import { STATUSES, age, byId, colour, element, fill, percent, tint, write } from "./text.js";

const ROW_PX = 40;
const SPARE_ROWS = 20;
const RECENT_WINDOWS = 40;

const scroller = byId("scroller");
const filters = [...byId("filters").children];
const loop = new Loop(refresh, 500);
let drawn = new Map();
let show = "";
let fetchedAt = 0;

export function open() {
  byId("overview").hidden = false;
  document.title = "physiostream monitor";
  loop.start();
}

export function close() {
  byId("overview").hidden = true;
  loop.stop();
  drawRows([], 0);
}

async function refresh() {
  fetchedAt = scroller.scrollTop;
  const offset = Math.max(0, Math.floor(fetchedAt / ROW_PX) - SPARE_ROWS);
  const limit = Math.min(500, Math.ceil(innerHeight / ROW_PX) + 2 * SPARE_ROWS);
  let ward;
  try {
    ward = await request("ward", { search: byId("search").value, show, offset, limit });
  } catch (error) {
    return failed(error);
  }
  answered(ward);
  for (const button of filters) {
    const count = ward.counts[button.dataset.count];
    write(button.firstChild, count.toLocaleString("en"));
    button.className = count ? button.dataset.show : "";
  }
  byId("rows").style.height = `${ward.matching * ROW_PX}px`;
  write(byId("no-rows"), ward.matching ? "" : whyEmpty(ward));
  drawRows(ward.rows, ward.offset);
}

function whyEmpty({ counts, loading }) {
  if (counts.all) return "No stream matches.";
  return loading ? "Reading labels…" : "No labels yet. Streams appear here once a worker labels them.";
}

// A stream keeps its element, so that a click or the focus stays with it when the order changes.
function drawRows(rows, offset) {
  const kept = new Map();
  for (const row of rows) {
    const link = `#${new URLSearchParams({ stream: row.stream, task: row.task })}`;
    kept.set(link, drawn.get(link) ?? makeRow(link, row));
  }
  for (const [link, parts] of drawn) if (!kept.has(link)) parts.root.remove();
  drawn = kept;
  const list = byId("rows");
  [...kept.values()].forEach((parts, at) => {
    update(parts, rows[at]);
    parts.root.style.transform = `translateY(${(offset + at) * ROW_PX}px)`;
    if (list.children[at] !== parts.root) list.insertBefore(parts.root, list.children[at] ?? null);
  });
}

function makeRow(link, row) {
  const parts = {
    label: element("span"),
    bar: element("span", "bar"),
    confidence: element("span", "number"),
    status: element("span", "status"),
    recent: Object.assign(element("canvas"), { width: RECENT_WINDOWS, height: 1 }),
    age: element("span", "dim"),
  };
  const name = Object.assign(element("span", "name", row.stream), { title: row.stream });
  parts.root = element(
    "a", "row", name, element("span", "dim", row.task), element("span", "", parts.label),
    element("span", "gauge", parts.bar, parts.confidence), parts.status, parts.recent, parts.age,
  );
  parts.root.href = link;
  return parts;
}

function update(parts, row) {
  parts.root.className = `row ${row.condition}`;
  parts.label.className = row.label === null ? "dim" : "chip";
  write(tint(parts.label, colour(row.label ?? "!")), row.label ?? "—");
  fill(parts.bar, row.confidence ?? 0).hidden = row.confidence === null;
  write(parts.confidence, row.confidence === null ? "" : percent(row.confidence));
  write(parts.status, STATUSES.get(row.status)[0]);
  write(parts.age, age(row.age));
  const recent = row.recent.join();
  if (parts.painted === recent) return;
  parts.painted = recent;
  const pen = parts.recent.getContext("2d", { willReadFrequently: true });
  pen.clearRect(0, 0, RECENT_WINDOWS, 1);
  pen.globalAlpha = 0.8;
  row.recent.forEach((state, at) => {
    pen.fillStyle = colour(state);
    pen.fillRect(RECENT_WINDOWS - row.recent.length + at, 0, 1, 1);
  });
}

function startOver() {
  scroller.scrollTop = 0;
  loop.now();
}

scroller.addEventListener("scroll", () => {
  if (Math.abs(scroller.scrollTop - fetchedAt) > (SPARE_ROWS * ROW_PX) / 2) loop.now();
});
byId("search").addEventListener("input", startOver);
for (const button of filters) {
  button.addEventListener("click", () => {
    show = button.dataset.show;
    for (const other of filters) other.ariaPressed = other === button;
    startOver();
  });
}
