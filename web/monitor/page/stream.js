// One recording: follows its latest window, or holds the one that the user chose.

import { link, remember } from "./address.js";
import { Loop, Refused, request } from "./api.js";
import { setOrigin } from "./chart.js";
import { answered, failed } from "./connection.js";
import { drawBouts, drawCorrections, drawRecordings, drawSummary } from "./lists.js";
import { drawPanel } from "./panel.js";
import { STATUSES, WITHHELD, age, byId, colour, dateAndTime, displayOrder, percent, tint, write } from "./text.js";
import { drawSpectrogram, drawTimeline, onTimelineClick } from "./timeline.js";
import { drawTrace } from "./trace.js";

const LEAST_WINDOWS = 20;
const LONG_WINDOW_SECONDS = 10;

const loops = [new Loop(refresh, 150), new Loop(refreshReview, 600)];
const spans = [...byId("spans").children];
/** Replaced on every visit, so that a late answer for another stream can be told apart. */
let page = null;

export function open(wanted) {
  const track = { stream: wanted.get("stream"), task: wanted.get("task") ?? "" };
  const number = (name) => (Number(wanted.get(name) ?? NaN) >= 0 ? Number(wanted.get(name)) : null);
  const held = Number.isInteger(number("window")) ? number("window") : null;
  page = { track, chosen: wanted.get("recording"), held, span: number("span") || null, bouts: [], corrections: [] };
  byId("stream").hidden = false;
  for (const part of ["stream-body", "current", "recordings", "unseen", "restart"]) byId(part).hidden = true;
  document.title = `${track.stream} · physiostream monitor`;
  write(byId("stream-name"), track.stream);
  write(byId("stream-facts"), track.task);
  write(byId("unsent"), "");
  drawSpectrogram(null);
  for (const loop of loops) loop.start();
}

export function close() {
  byId("stream").hidden = true;
  page = null;
  for (const loop of loops) loop.stop();
}

/** A held window belongs to its recording, also when the stream goes on to another. */
const wantedRecording = () => page.chosen ?? (page.held === null ? null : page.recording);

async function refresh() {
  const asked = page;
  const { track, epoch, held, bouts } = asked;
  let answer;
  try {
    answer = await request("stream", { ...track, recording: wantedRecording(), epoch, count: bouts.length, window: held });
  } catch (error) {
    if (page !== asked) return;
    if (!(error instanceof Refused && [404, 429, 502].includes(error.status))) return failed(error);
    request("ward", { limit: 0 }).then(answered, failed);
    return showProblem(error.message);
  }
  if (page !== asked || page.held !== held) return;
  answered(answer);
  showProblem("");
  absorb(answer);
  draw(answer);
}

async function refreshReview() {
  const asked = page;
  const { track, recording, range: [start, end] = [] } = asked;
  if (!recording) return;
  // `refresh` reports a lost connection.
  const review = await request("review", { ...track, recording, start, end }).catch(() => null);
  if (page !== asked || page.recording !== recording || !review) return;
  page.corrections = review.corrections;
  drawSpectrogram(review.spectrogram);
  drawSummary(review.summary);
  drawRecordings(track, review.recordings, recording);
  drawCorrections(track, review.corrections, ({ recording, window }) => send({ recording, window, action: "undo" }));
}

function showProblem(text) {
  write(byId("stream-problem"), text);
  byId("stream-problem").hidden = !text;
  byId("stream-body").hidden = byId("current").hidden = Boolean(text);
}

function absorb({ recording, epoch, kept, bouts, grid, label, row }) {
  if (recording !== page.recording) {
    Object.assign(page, { recording, range: undefined });
    drawSpectrogram(null);
  }
  page.bouts.length = kept;
  for (const [start, end, state] of bouts) page.bouts.push({ start, end, state });
  Object.assign(page, { epoch, grid, label, unseen: row.unseen });
  if (label && page.held !== null) page.held = label.window;
}

function draw({ row, recording, label, trace, noTrace, uncorrectable, classes, alarm, origin, first, loading }) {
  const held = page.held === null ? null : label;
  const status = recording === row.recording ? row.status : "ended";
  const past = ["silent", "ended"].includes(status);
  const lanes = displayOrder(classes);
  const began = origin === null ? "" : ` · began ${dateAndTime(origin)}`;
  const lost = first > 0 ? ` · Kafka has deleted its first ${first} labels` : "";
  write(byId("stream-facts"), `${row.task} · recording ${recording}${began}${lost}`);
  drawCurrent(row);
  setOrigin(origin);

  const which = held ? `window ${held.window}` : past ? "last received" : "live";
  write(byId("trace-facts"), trace ? `${which} · ${+trace.rate.toFixed(2)} Hz` : "");
  byId("trace").classList.toggle("past", past && !held);
  drawTrace(trace, past && !held ? null : label, Boolean(held), noTrace, alarm);

  write(byId("timeline-name"), classes.includes("REM") ? "Hypnogram" : "Timeline");
  const before = page.range;
  page.range = visibleRange(held, past);
  if (page.range && !before) loops[1].now();
  const corrections = page.corrections.filter((each) => each.recording === recording);
  const marks = corrections.filter(({ state }) => !["rejected", "dropped"].includes(state));
  drawTimeline({
    range: page.range ?? [0, 60], lanes, alarm, bouts: page.bouts, held: held && barOf(held.window, held.windows),
    marks: page.grid ? marks.map(({ window, label: state }) => ({ ...barOf(window), state })) : [],
  });
  byId("timeline").ariaBusy = loading;
  drawBouts(page.bouts, origin, alarm, holdAt);
  const correction = corrections.find(({ window }) => window === label?.window);
  drawPanel({ label, held: Boolean(held), absent: past ? status : null, classes: lanes, correction, uncorrectable });
}

function drawCurrent(row) {
  const tone = row.label !== null ? colour(row.label) : row.condition === "signal" ? WITHHELD : "var(--silent)";
  write(tint(byId("current-label"), tone), row.label ?? STATUSES.get(row.status)[0]);
  byId("current-label").className = "chip";
  const sure = row.confidence === null ? "" : `${percent(row.confidence)} · `;
  write(byId("current-facts"), row.status === "silent" ? `silent for ${age(row.age)}` : `${sure}${age(row.age)} ago`);
  byId("unseen").hidden = !row.unseen;
  if (!row.unseen) return;
  const { alarm, recording, window } = row.unseen;
  write(byId("unseen-link"), `Not seen: ${alarm}, ${age(row.unseen.age)} ago. Go to it.`);
  byId("unseen-link").href = link({ ...page.track, recording, window });
}

/** The part of a bout that is this window's. */
function barOf(window, windows = 1) {
  const { hop, lead } = page.grid;
  return { start: lead + window * hop, end: lead + (window + windows) * hop };
}

function visibleRange(held, past) {
  const { bouts, grid } = page;
  if (!bouts.length) return undefined;
  page.span ??= grid.length < LONG_WINDOW_SECONDS && !past ? 120 : Infinity;
  for (const button of spans) button.ariaPressed = Number(button.dataset.span) === page.span;
  const [begin, latest] = [bouts[0].start, bouts.at(-1).end];
  if (page.span === Infinity) return [begin, Math.max(latest, begin + LEAST_WINDOWS * grid.length)];
  // The view stands still while a window in it is under review.
  const [low, high] = page.range ?? [0, 0];
  if (held && held.start >= low && held.end <= high) return page.range;
  const end = held ? Math.min(latest, held.end + page.span / 2) : latest;
  const start = Math.max(begin, end - page.span);
  return [start, start + page.span];
}

function hold(window) {
  page.held = window;
  remember({ window, recording: wantedRecording() });
  loops[0].now();
}

function holdAt(seconds) {
  // Bouts' times are rounded to milliseconds.
  if (page.grid) hold(Math.max(0, Math.floor((seconds + 0.002 - page.grid.lead) / page.grid.hop)));
}

function step(by) {
  const { held, label } = page;
  const size = by > 0 && label?.window === held ? label.windows ?? 1 : 1;
  if (label) hold(Math.max(0, (held ?? label.window) + by * size));
}

async function attempt(...call) {
  write(byId("unsent"), "");
  try {
    return await request(...call);
  } catch (error) {
    write(byId("unsent"), `That failed: ${error.message}`);
    byId("unsent").scrollIntoView({ block: "nearest" });
    return null;
  }
}

function send(fields) {
  // The window on screen, even if another has been asked for since.
  const { recording, window } = page.label ?? {};
  attempt("feedback", { stream: page.track.stream }, { task: page.track.task, recording, window, ...fields });
}

async function download() {
  const { track, recording } = page;
  const table = await attempt("export", { ...track, recording });
  if (!table) return;
  const href = URL.createObjectURL(table);
  Object.assign(document.createElement("a"), { href, download: `${track.stream}_${recording}_events.tsv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10000);
}

onTimelineClick(holdAt);
for (const button of spans) {
  button.addEventListener("click", () => {
    Object.assign(page, { span: Number(button.dataset.span), range: undefined });
    remember({ span: page.span });
    loops[0].now();
  });
}
byId("earlier").addEventListener("click", () => step(-1));
byId("later").addEventListener("click", () => step(1));
byId("live").addEventListener("click", () => {
  page.chosen = null;
  hold(null);
});
byId("review").addEventListener("click", () => step(0));
byId("undo").addEventListener("click", () => send({ action: "undo" }));
byId("classes").addEventListener("click", ({ target }) => target.value && send({ label: target.value }));
byId("seen").addEventListener("click", () => attempt("seen", {}, { ...page.track, time: page.unseen.time, version: 1 }));
byId("export").addEventListener("click", download);
byId("recordings").addEventListener("change", ({ target }) => (location.hash = link({ ...page.track, recording: target.value })));
addEventListener("keydown", (event) => {
  if (!page || event.altKey || event.metaKey || event.ctrlKey || event.target.matches("select")) return;
  if (event.key === "ArrowLeft") step(-1);
  if (event.key === "ArrowRight") step(1);
  if (event.key === "Escape") hold(null);
});
