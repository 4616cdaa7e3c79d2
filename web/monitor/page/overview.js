// All streams. The server searches and sorts; only the rows near the screen are fetched and drawn.

import { link, remember } from "./address.js";
import { Loop, request } from "./api.js";
import { answered, failed } from "./connection.js";
import {
  STATUSES, age, byId, colour, dateAndTime, element, fill, ifChanged, percent, tint, write,
} from "./text.js";

const SPARE_ROWS = 20;
const RECENT_WINDOWS = 40;

const [scroller, list] = [byId("scroller"), byId("rows")];
const filters = [...byId("filters").children];
const loop = new Loop(refresh, 500);
const rowPx = () => parseFloat(getComputedStyle(list).getPropertyValue("--row"));
let drawn = new Map();
let show = "";
let fetchedAt = 0;
let matching = 0;
/** Names the order on screen, which is kept while the pointer is on it. */
let order = "";
/** The place that a key has moved to, until its row has come. */
let goal = null;

export function open(wanted) {
  byId("overview").hidden = false;
  document.title = "physiostream monitor";
  byId("search").value = wanted.get("search") ?? "";
  choose(wanted.get("show") ?? "");
  loop.start();
}

export function close() {
  byId("overview").hidden = true;
  loop.stop();
  drawRows([]);
}

const focused = () => [...drawn.values()].find(({ root }) => root === document.activeElement);
const pointedAt = () => matchMedia("(hover: hover)").matches && list.matches(":hover");

async function refresh() {
  fetchedAt = scroller.scrollTop;
  const offset = Math.max(0, Math.floor(fetchedAt / rowPx()) - SPARE_ROWS);
  const limit = Math.min(500, Math.ceil(innerHeight / rowPx()) + 2 * SPARE_ROWS);
  const query = { search: byId("search").value, show, offset, limit, order: pointedAt() ? order : "" };
  let ward;
  try {
    ward = await request("ward", { ...query, ...focused()?.track });
  } catch (error) {
    return failed(error);
  }
  answered(ward);
  for (const button of filters) {
    const count = ward.counts[button.dataset.count];
    write(button.firstChild, count.toLocaleString("en"));
    button.className = count ? button.dataset.show : "";
  }
  drawAlarms(ward.alarms, ward.counts.alarm);
  const superseded = query.search !== byId("search").value || query.show !== show;
  if (superseded || (pointedAt() && order && !query.order)) return loop.now();
  ({ order, matching } = ward);
  if (!matching) order = "";
  list.style.height = `calc(${matching} * var(--row))`;
  write(byId("no-rows"), matching ? "" : whyEmpty(ward));
  drawRows(ward.rows);
  reachGoal();
}

// Whatever the search, the scrolling or the pointer, an alarm shows here.
function drawAlarms(alarms, count) {
  ifChanged(byId("alarms"), [alarms, count], (strip) => {
    const links = alarms.map(([stream, task]) => Object.assign(element("a", "", stream), { href: link({ stream, task }) }));
    const more = count > alarms.length ? [`and ${count - alarms.length} more`] : [];
    strip.replaceChildren(count ? "Alarm:" : "No alarm now", ...links, ...more);
    strip.className = count ? "alarm" : "";
  });
}

function whyEmpty({ counts, loading }) {
  if (counts.all) return "No stream matches.";
  return loading ? "Reading labels…" : "No labels yet. Streams appear here once a worker labels them.";
}

// A stream keeps its element, so that a click or the focus stays with it when the order changes.
function drawRows(rows) {
  const kept = new Map();
  for (const row of rows) {
    const href = link({ stream: row.stream, task: row.task });
    kept.set(href, drawn.get(href) ?? makeRow(href, row));
  }
  for (const [href, parts] of drawn) if (!kept.has(href)) parts.root.remove();
  drawn = kept;
  let next = list.firstChild;
  [...kept.values()].forEach((parts, at) => {
    update(parts, rows[at]);
    parts.at = rows[at].at;
    parts.root.style.transform = `translateY(${100 * parts.at}%)`;
    // Moving an element takes the focus from it, so the others move around that one.
    if (parts.root === next || parts.root === document.activeElement) next = parts.root.nextSibling;
    else list.insertBefore(parts.root, next);
  });
}

function reachGoal() {
  const parts = [...drawn.values()].find(({ at }) => at === goal);
  parts?.root.focus({ preventScroll: true });
  if (parts) goal = null;
}

function makeRow(href, row) {
  const parts = {
    track: { stream: row.stream, task: row.task },
    note: element("span", "row-note"),
    label: element("span"),
    bar: element("span", "bar"),
    confidence: element("span", "number"),
    status: element("span", "status"),
    recent: Object.assign(element("canvas"), { width: RECENT_WINDOWS, height: 1 }),
    age: element("span", "dim"),
  };
  const name = Object.assign(element("span", "name", row.stream), { title: row.stream });
  parts.root = element(
    "a", "row", name, element("span", "dim task", row.task), element("span", "", parts.label),
    element("span", "gauge", parts.bar, parts.confidence), parts.status,
    element("span", "", parts.note, parts.recent), parts.age,
  );
  parts.root.href = href;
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
  const note = row.reason
    ?? (row.unseen && row.condition !== "alarm" ? `${row.unseen.alarm} ${age(row.unseen.age)} ago, not seen` : null)
    ?? (row.recorded === null ? "" : `recorded ${dateAndTime(row.recorded)}`);
  write(Object.assign(parts.note, { title: note }), note);
  parts.recent.hidden = Boolean(note);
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

function choose(condition) {
  show = filters.some((button) => button.dataset.show === condition) ? condition : "";
  for (const button of filters) button.ariaPressed = button.dataset.show === show;
  remember({ search: byId("search").value, show });
  scroller.scrollTop = 0;
  order = "";
  loop.now();
}

scroller.addEventListener("scroll", () => {
  if (Math.abs(scroller.scrollTop - fetchedAt) > (SPARE_ROWS * rowPx()) / 2) loop.now();
});
byId("search").addEventListener("input", () => choose(show));
for (const button of filters) button.addEventListener("click", () => choose(button.dataset.show));
addEventListener("keydown", (event) => {
  const [from, screenful] = [goal ?? focused()?.at ?? -1, Math.floor(scroller.clientHeight / rowPx())];
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: screenful, PageUp: -screenful, End: matching, Home: -matching };
  const typing = event.target === byId("search") && event.key !== "ArrowDown";
  if (byId("overview").hidden || typing || !(event.key in steps) || !matching) return;
  event.preventDefault();
  goal = Math.max(0, Math.min(matching - 1, from + steps[event.key]));
  const top = goal * rowPx();
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + rowPx() - scroller.clientHeight));
  reachGoal();
});
