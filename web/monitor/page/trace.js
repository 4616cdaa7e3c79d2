// The signal: live, or that of the window under review.

import { makeChart, markWindow, sideAxis, timeAxis } from "./chart.js";
import { PALETTE, byId, element, ifChanged, write } from "./text.js";

const UNIT_NAMES = new Map([["uV", "µV"], ["m/s^2", "m/s²"]]);
// Scales move in steps, as on an amplifier, so that a quiet signal looks quiet.
const LEAST_RANGE = new Map([["uV", 100], ["g", 1], ["rad/s", 1]]);
const ROW_UV = 200;
const STROKES = { leading: "#ff6b6b", dropped: "#7a6230" };
const MOST_NAMES = 12;
const STEPS = [1, 1.5, 2, 3, 5, 7.5, 10];

let chart = null;
let layout = "";
let shown = null;
let marked = null;
let roles = {};

/** `label` is the window on show, and `alarm` its task's alarm class, if it has one. */
export function drawTrace(trace, label, isHeld, whyNone, alarm) {
  const held = isHeld ? label : null;
  roles = label ?? {};
  drawMontage(alarm && trace ? trace.channels : []);
  write(byId("trace").firstElementChild, trace ? "" : whyNone);
  const wanted = trace ? JSON.stringify([trace.channels, trace.units, trace.rate]) : "";
  shown = trace;
  if (wanted !== layout) rebuild(trace);
  layout = wanted;
  if (!trace) return;
  // A window that fills the chart needs no mark.
  marked = held && held.end - held.start < 0.9 * (trace.end - trace.start) ? held : null;
  const times = trace.samples[0].map((_, at) => trace.start + at * trace.step);
  chart.setData([times, ...trace.samples.map((row, at) => (
    centred(row, trace.units[at], stacked(trace) ? -at * ROW_UV : 0)
  ))]);
}

function roleOf(channel) {
  if (roles.dropped?.[channel]) return "dropped";
  return roles.channels?.includes(channel) ? "leading" : "";
}

function drawMontage(channels) {
  ifChanged(byId("montage"), [channels, roles.channels, roles.dropped], (montage) => montage.replaceChildren(
    ...channels.map((channel) => {
      const role = roleOf(channel);
      const notes = { leading: ` ${roles.channels?.indexOf(channel) + 1}`, dropped: ` dropped: ${roles.dropped?.[channel]}` };
      return element("span", role, channel, element("small", "", notes[role] ?? ""));
    }),
  ));
}

// Several EEG channels lie one below another, as on paper.
const stacked = ({ units }) => units.length > 1 && units.every((unit) => unit === "uV");

// An amplifier's offset can be thousands of times the EEG on top of it.
function centred(row, unit, level) {
  if (!unit.endsWith("V")) return row;
  const known = row.filter((value) => value !== null);
  const mean = known.reduce((sum, value) => sum + value, 0) / known.length;
  return row.map((value) => (value === null ? null : value - mean + level));
}

function symmetric(unit) {
  return (_, low, high) => {
    const reach = Math.max(-low || 0, high || 0, LEAST_RANGE.get(unit) ?? 1e-9);
    const decade = 10 ** Math.floor(Math.log10(reach));
    const limit = decade * (STEPS.find((step) => step * decade >= reach) ?? 10);
    return [-limit, limit];
  };
}

function rebuild(trace) {
  chart?.destroy();
  chart = null;
  const names = (trace?.channels ?? []).map((name) => element("span", "", `— ${name}`));
  names.forEach((name, at) => (name.style.color = PALETTE[at]));
  const rows = trace && stacked(trace) ? trace.channels : null;
  byId("trace-legend").replaceChildren(...(rows ? [`rows are ${ROW_UV} µV apart`] : names));
  if (!trace) return;
  const units = [...new Set(trace.units)];
  const scale = (unit) => `y${units.indexOf(unit)}`;
  const unitAxis = (unit, at) => sideAxis({
    scale: scale(unit),
    splits: (_, __, low, high) => [low, low / 2, 0, high / 2, high],
    values: (_, splits) => splits.map((value) => `${+value.toPrecision(3)} ${UNIT_NAMES.get(unit) ?? unit}`),
    ...(at && { side: 1, grid: { show: false } }),
    ...(rows && {
      splits: () => rows.map((_, row) => -row * ROW_UV).filter((_, row) => row % Math.ceil(rows.length / MOST_NAMES) === 0),
      values: (_, splits) => splits.map((value) => rows[Math.round(-value / ROW_UV)]),
    }),
  });
  chart = makeChart(byId("trace"), {
    cursor: { show: false },
    scales: {
      x: { time: false, range: () => [shown.start, shown.end] },
      ...Object.fromEntries(units.map((unit) => [scale(unit), { range: rows ? [-rows.length * ROW_UV, ROW_UV] : symmetric(unit) }])),
    },
    axes: [timeAxis({ space: 60 }), ...units.map(unitAxis)],
    series: [{}, ...trace.units.map((unit, at) => (
      { scale: scale(unit), stroke: () => STROKES[roleOf(trace.channels[at])] ?? PALETTE[rows ? 0 : at % PALETTE.length], width: 1, pxAlign: 0, points: { show: false } }
    ))],
    hooks: { draw: [(self) => markWindow(self, marked, "#ffffff66")] },
  });
}
