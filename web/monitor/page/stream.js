// One stream: follows its latest window, or holds the one that the user chose.

import { Loop, Refused, request } from "./api.js";
import { answered, failed } from "./connection.js";
import { drawPanel } from "./panel.js";
import { STATUSES, WITHHELD, age, byId, colour, displayOrder, percent, tint, write } from "./text.js";
import { drawSpectrogram, drawTimeline, onTimelineClick } from "./timeline.js";
import { drawTrace } from "./trace.js";

const LEAST_WINDOWS = 20;
const LONG_WINDOW_SECONDS = 10;

const loops = [new Loop(refresh, 150), new Loop(refreshSpectrogram, 600)];
const spans = [...byId("spans").children];
/** Replaced on every visit, so that a late answer for another stream can be told apart. */
let page = null;

export function open(stream, task) {
  page = { track: { stream, task }, epoch: "", windows: [], held: null, span: null, range: null };
  byId("stream").hidden = false;
  byId("stream-body").hidden = byId("current").hidden = true;
  document.title = `${stream} · physiostream monitor`;
  write(byId("stream-name"), stream);
  write(byId("stream-facts"), task);
  drawSpectrogram(null);
  for (const loop of loops) loop.start();
}

export function close() {
  byId("stream").hidden = true;
  page = null;
  for (const loop of loops) loop.stop();
}

async function refresh() {
  const asked = page;
  const { track, epoch, held } = asked;
  const after = asked.windows.at(-1)?.number ?? -1;
  let answer;
  try {
    answer = await request("stream", { ...track, epoch, after, ...(held !== null && { window: held }) });
  } catch (error) {
    if (page !== asked) return;
    if (!(error instanceof Refused && [404, 429].includes(error.status))) return failed(error);
    answered({ connected: true });
    return showProblem(error.message);
  }
  if (page !== asked || page.held !== held) return;
  answered(answer);
  showProblem("");
  absorb(answer);
  draw(answer);
}

async function refreshSpectrogram() {
  const asked = page;
  if (!asked.range) return;
  const [start, end] = asked.range;
  // `refresh` reports a lost connection.
  const spectrum = await request("spectrogram", { ...asked.track, start, end }).catch(() => null);
  if (page === asked) drawSpectrogram(spectrum);
}

function showProblem(text) {
  write(byId("stream-problem"), text);
  byId("stream-problem").hidden = !text;
  byId("stream-body").hidden = byId("current").hidden = Boolean(text);
}

function absorb({ epoch, timeline, first, label }) {
  if (epoch !== page.epoch) {
    Object.assign(page, { epoch, windows: [], held: null, range: null });
    drawSpectrogram(null);
  }
  const added = timeline.map(([number, start, end, state]) => ({ number, start, end, state }));
  page.windows = page.windows.filter((window) => window.number >= first).concat(added);
  if (label?.window !== page.held) page.held = null;
  page.label = label;
}

function draw({ row, label, trace, classes, loading, corrected, refused }) {
  const stale = row.condition === "stale";
  const held = page.held === null ? null : label;
  const lanes = displayOrder(classes);
  write(byId("stream-facts"), `${row.task} · recording ${row.recording}`);
  const tone = stale ? "var(--stale)" : row.label === null ? WITHHELD : colour(row.label);
  write(tint(byId("current-label"), tone), row.label ?? STATUSES.get(row.status)[0]);
  byId("current-label").className = "chip";
  const sure = row.confidence === null ? "" : `${percent(row.confidence)} · `;
  write(byId("current-facts"), stale ? `silent for ${age(row.age)}` : `${sure}${age(row.age)} ago`);

  const which = held ? `window ${held.window}` : stale ? "last received" : "live";
  write(byId("trace-facts"), trace ? `${which} · ${+trace.rate.toFixed(2)} Hz` : "");
  byId("trace").classList.toggle("past", stale && !held);
  const sampled = trace?.samples.some((channel) => channel.some((value) => value !== null));
  drawTrace(sampled ? trace : null, held, loading ? "Reading samples…" : "No samples at hand for this time.");

  write(byId("timeline-name"), classes.includes("REM") ? "Hypnogram" : "Timeline");
  const range = visibleRange(held);
  const first = range && !page.range;
  page.range = range;
  if (first) loops[1].now();
  const marks = { corrected: new Map(corrected), refused: new Map(refused) };
  drawTimeline({ range: range ?? [0, 60], lanes, windows: page.windows, held, ...marks });
  // While history is being read, its latest window is not the stream's.
  const shown = loading && !held ? null : label;
  drawPanel({ label: shown, held: Boolean(held), stale, classes: lanes, unsent: page.unsent, ...marks });
}

function visibleRange(held) {
  const { windows } = page;
  if (!windows.length) return null;
  const usual = windows.findLast((window) => window.state !== "!gap") ?? windows[0];
  const length = usual.end - usual.start;
  page.span ??= length < LONG_WINDOW_SECONDS ? 120 : Infinity;
  for (const button of spans) button.ariaPressed = Number(button.dataset.span) === page.span;
  const [begin, latest] = [windows[0].start, windows.at(-1).end];
  if (page.span === Infinity) return [begin, Math.max(latest, begin + LEAST_WINDOWS * length)];
  // The view stands still while a window in it is under review.
  const [low, high] = page.range ?? [0, 0];
  if (held && held.start >= low && held.end <= high) return page.range;
  const end = held ? Math.min(latest, held.end + page.span / 2) : latest;
  const start = Math.max(begin, end - page.span);
  return [start, start + page.span];
}

function hold(number) {
  Object.assign(page, { held: number, unsent: "" });
  loops[0].now();
}

function step(by) {
  const from = page.held ?? page.label?.window;
  const next = page.windows[page.windows.findIndex((window) => window.number === from) + by];
  if (next) hold(next.number);
}

async function send(fields) {
  const asked = page;
  // The window on screen, even if another has been asked for since.
  const { stream, task, recording, window } = asked.label;
  asked.unsent = "";
  try {
    await request("feedback", { stream }, { task, recording, window, ...fields });
  } catch (error) {
    asked.unsent = error.message;
  }
}

onTimelineClick((seconds) => {
  const distance = ({ start, end }) =>
    start <= seconds && seconds < end ? -1 / (1 + Math.abs((start + end) / 2 - seconds))
      : Math.min(Math.abs(start - seconds), Math.abs(end - seconds));
  if (page.windows.length) hold(page.windows.reduce((a, b) => (distance(b) < distance(a) ? b : a)).number);
});
for (const button of spans) {
  button.addEventListener("click", () => {
    Object.assign(page, { span: Number(button.dataset.span), range: null });
    loops[0].now();
  });
}
byId("earlier").addEventListener("click", () => step(-1));
byId("later").addEventListener("click", () => step(1));
byId("live").addEventListener("click", () => hold(null));
byId("review").addEventListener("click", () => step(0));
byId("undo").addEventListener("click", () => send({ action: "undo" }));
byId("classes").addEventListener("click", ({ target }) => target.value && send({ label: target.value }));
addEventListener("keydown", (event) => {
  if (!page || event.altKey || event.metaKey || event.ctrlKey) return;
  if (event.key === "ArrowLeft") step(-1);
  if (event.key === "ArrowRight") step(1);
  if (event.key === "Escape") hold(null);
});
