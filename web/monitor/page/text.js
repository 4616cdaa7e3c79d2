// Words, colours and elements. Everything from Kafka enters the page through `textContent`.

const CLASS_COLOURS = new Map(Object.entries({
  W: "#ece7da", REM: "#e58ad8", N1: "#8fe0e8", N2: "#5aa9f5", N3: "#8b8bff",
  seizure: "#ff6b6b", background: "#62c3a5",
  walking: "#62d394", upstairs: "#5aa9f5", downstairs: "#b79cff", jogging: "#e58ad8",
  still: "#b5c7d8", sitting: "#8fe0e8", standing: "#ece7da", lying: "#e58ad8",
  cycling: "#a5d96a", other: "#f2d398",
}));
export const PALETTE = ["#5eead4", "#7db8ff", "#e58ad8", "#f2d398", "#b79cff", "#a5d96a"];
export const WITHHELD = "#f5b544";

export const STATUSES = new Map(Object.entries({
  ok: ["Good", ""],
  gap: ["Gap", "Too many samples are missing."],
  flat: ["Flat", "The signal is a flat line. Check the sensor."],
  clipped: ["Clipped", "The amplifier is at its limit."],
  noisy: ["Noisy", "Noise drowns the signal."],
  unfamiliar: ["Unfamiliar", "The signal is unlike what the model knows. Check the unit."],
  unworn: ["Not worn", "The sensor has not moved for an hour."],
  starting: ["Starting", "Its first window is not whole yet."],
  silent: ["Silent", "Nothing has been labelled for a while, and the recording has not ended."],
  ended: ["Ended", "The recording has ended."],
  rejected: ["Rejected", ""],
}));

/** A state is a class, or `!` and a status. */
export function colour(state) {
  if (state.startsWith("!")) return WITHHELD;
  const hash = () => [...state].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  return CLASS_COLOURS.get(state) ?? PALETTE[hash() % PALETTE.length];
}

export const byId = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** Leaves unchanged text alone, so that it can be selected while the page updates. */
export function write(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function tint(target, value) {
  target.style.setProperty("--colour", value);
  return target;
}

export function fill(bar, share) {
  bar.style.setProperty("--share", `${100 * share}%`);
  return bar;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Seconds into a recording as h:mm:ss. */
export function elapsed(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const minutes = String(Math.floor(rounded / 60) % 60).padStart(2, "0");
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${Math.floor(rounded / 3600)}:${minutes}:${rest}`;
}

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const DATE = { year: "numeric", month: "short", day: "numeric", timeZoneName: "short" };
const [clockFormat, dateFormat] = [CLOCK, { ...CLOCK, ...DATE }].map((each) => new Intl.DateTimeFormat(undefined, each));

/** Unix seconds as this browser's time of day; in full, with the date and the zone. */
export const timeOfDay = (time) => clockFormat.format(1000 * time);
export const dateAndTime = (time) => dateFormat.format(1000 * time);

/** A state in words. */
export const nameOf = (state) => (state.startsWith("!") ? STATUSES.get(state.slice(1))[0] : state);

/** Calls `draw` only when `facts` differ from those that `target` last showed. */
export function ifChanged(target, facts, draw) {
  const key = JSON.stringify(facts);
  if (target.shows !== key) draw(target);
  target.shows = key;
}

/** Clinical order for sleep stages, wake on top; any other classes keep the model's. */
export function displayOrder(classes) {
  const stages = ["W", "REM", "N1", "N2", "N3"];
  const rank = (name) => (stages.includes(name) ? stages.indexOf(name) : stages.length);
  return [...classes].sort((a, b) => rank(a) - rank(b));
}
