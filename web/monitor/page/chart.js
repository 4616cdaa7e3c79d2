// What the three charts share: uPlot, sized to its box, with seconds along the bottom.

import { elapsed, timeOfDay } from "./text.js";

const STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const GUTTER_PX = 84;

export const AXIS = {
  stroke: "#93a5b7",
  font: "11px Inter, system-ui, sans-serif",
  grid: { stroke: "#1e2b39", width: 1 },
  ticks: { show: false },
};

let origin = null;

/** With the Unix time of second 0, axes show the time of day. */
export function setOrigin(time) {
  origin = time;
}

function ticks(_, __, low, high, step) {
  const local = origin === null ? 0 : Math.round(origin) - 60 * new Date(1000 * origin).getTimezoneOffset();
  const first = Math.ceil((low + local) / step) * step - local;
  return Array.from({ length: Math.max(0, Math.floor((high - first) / step) + 1) }, (_, at) => first + at * step);
}

export const timeAxis = (changes) => ({
  ...AXIS,
  size: 30,
  gap: 9,
  space: 80,
  incrs: STEPS,
  splits: ticks,
  values: (_, splits) => splits.map((at) => (origin === null ? elapsed(at) : timeOfDay(Math.round(origin) + at))),
  ...changes,
});

export const sideAxis = (changes) => ({ ...AXIS, size: GUTTER_PX, ...changes });

export function makeChart(box, options) {
  const size = () => ({ width: Math.max(box.clientWidth, 200), height: Math.max(box.clientHeight, 80) });
  const chart = new uPlot(
    { ...size(), legend: { show: false }, padding: [8, 24, 0, 0], ...options },
    options.series.map(() => []),
    box,
  );
  const observer = new ResizeObserver(() => chart.setSize(size()));
  observer.observe(box);
  (chart.hooks.destroy ??= []).push(() => observer.disconnect());
  return chart;
}

/** Runs `paint(pen, x, bbox)` inside the plotting area; `x` turns seconds into canvas pixels. */
export function clipped(chart, paint) {
  const { ctx: pen, bbox } = chart;
  pen.save();
  pen.beginPath();
  pen.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  pen.clip();
  paint(pen, (seconds) => chart.valToPos(seconds, "x", true), bbox);
  pen.restore();
}

/** Shades the window under review. */
export function markWindow(chart, label, edge) {
  if (!label) return;
  clipped(chart, (pen, x, { top, height }) => {
    const width = Math.max(2, x(label.end) - x(label.start));
    pen.fillStyle = "#ffffff14";
    pen.fillRect(x(label.start), top, width, height);
    pen.strokeStyle = edge;
    pen.lineWidth = devicePixelRatio;
    pen.strokeRect(x(label.start), top - 2, width, height + 4);
  });
}
