// The hypnogram or timeline, and the spectrogram beneath it on the same seconds.

import { clipped, makeChart, markWindow, sideAxis, timeAxis } from "./chart.js";
import { byId, colour, nameOf, write } from "./text.js";

const HEAT = ["#0b1020", "#2a2a6e", "#2a6f97", "#2fb39b", "#b5dd54", "#fdf3a7"];

const ALARM_PX = 4;

const picture = document.createElement("canvas");
const heat = heatColours();
let view = { range: [0, 1], lanes: [], bouts: [], marks: [], held: null };
let spectrum = null;

const shared = (yRange) => ({
  cursor: { y: false, drag: { x: false, y: false }, points: { show: false }, sync: { key: "time" } },
  scales: { x: { time: false, range: () => view.range }, y: { range: yRange } },
  series: [{}, {}],
});

const timeline = makeChart(byId("timeline"), {
  ...shared(() => [0, Math.max(1, view.lanes.length)]),
  axes: [
    timeAxis(),
    sideAxis({
      font: "12px Inter, system-ui, sans-serif",
      splits: () => view.lanes.map((_, lane) => lane + 0.5),
      values: () => [...view.lanes].reverse(),
    }),
  ],
  hooks: { draw: [(chart) => clipped(chart, paintBouts), markHeld] },
});

const spectrogram = makeChart(byId("spectrogram"), {
  ...shared(() => [0, spectrum ? spectrum.bins * spectrum.binHz : 30]),
  axes: [timeAxis(), sideAxis({ space: 24, values: (_, splits) => splits.map((hz) => `${hz} Hz`) })],
  hooks: { draw: [(chart) => clipped(chart, paintSpectrum), markHeld] },
});

export function onTimelineClick(choose) {
  for (const chart of [timeline, spectrogram]) {
    // uPlot takes a click for a drag if the mouse moves at all.
    chart.over.addEventListener("pointerup", ({ button, offsetX }) => button === 0 && choose(aimedAt(chart, offsetX)));
  }
}

/** An alarm is drawn wider than it is, and a click on it holds its beginning. */
function aimedAt(chart, px) {
  const seconds = chart.posToVal(px, "x");
  const widened = view.bouts.find(({ state, start, end }) => {
    const left = chart.valToPos(start, "x");
    return state === view.alarm && chart.valToPos(end, "x") - left < ALARM_PX && Math.abs(px - left - ALARM_PX / 2) <= ALARM_PX;
  });
  return widened?.start ?? seconds;
}

export function drawTimeline(next) {
  view = next;
  for (const chart of [timeline, spectrogram]) chart.setData([view.range, [null, null]]);
}

export function drawSpectrogram(next) {
  spectrum = next;
  if (next) {
    const levels = atob(next.levels);
    const columns = levels.length / next.bins;
    const image = new ImageData(Math.max(1, columns), next.bins);
    const pixels = new Uint32Array(image.data.buffer);
    for (let at = 0; at < levels.length; at++) {
      const level = levels.charCodeAt(at);
      const row = next.bins - 1 - (at % next.bins);
      if (level) pixels[row * columns + Math.floor(at / next.bins)] = heat[level - 1];
    }
    Object.assign(picture, { width: image.width, height: image.height });
    picture.getContext("2d").putImageData(image, 0, 0);
    write(byId("range-db"), `−${next.rangeDb} dB`);
  }
  spectrogram.setData([view.range, [null, null]]);
}

function markHeld(chart) {
  markWindow(chart, view.held, "#ffffff");
}

function paintBouts(pen, x, { top, height }) {
  const lane = height / Math.max(1, view.lanes.length);
  const middle = (state) => top + (view.lanes.indexOf(state) + 0.5) * lane;
  const thick = Math.min(lane * 0.5, 14 * devicePixelRatio);
  const visible = view.bouts.filter(({ start, end }) => end > view.range[0] && start < view.range[1]);
  Object.assign(pen, { textAlign: "center", textBaseline: "top" });
  pen.font = `${11 * devicePixelRatio}px Inter, system-ui, sans-serif`;
  visible.forEach(({ start, end, state }, at) => {
    const left = Math.round(x(Math.max(start, view.range[0])));
    const least = state === view.alarm ? ALARM_PX * devicePixelRatio : 1;
    const width = Math.max(least, Math.round(x(Math.min(end, view.range[1]))) - left);
    const before = visible[at - 1]?.state;
    if (state === view.alarm || !view.lanes.includes(state)) {
      pen.fillStyle = `${colour(state)}30`;
      pen.fillRect(left, top, width, height);
    }
    if (view.lanes.includes(state) && view.lanes.includes(before) && !view.alarm) {
      pen.fillStyle = "#5d7186";
      pen.fillRect(left, middle(before), 1, middle(state) - middle(before));
    }
    pen.fillStyle = colour(state);
    if (view.lanes.includes(state)) return pen.fillRect(left, middle(state) - thick / 2, width, thick);
    pen.fillRect(left, top, width, 2 * devicePixelRatio);
    if (pen.measureText(nameOf(state)).width < width) pen.fillText(nameOf(state), left + width / 2, top + 6 * devicePixelRatio);
  });
  for (const { start, end, state } of view.marks) {
    pen.beginPath();
    pen.arc(x((start + end) / 2), middle(state), 4.5 * devicePixelRatio, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: colour(state), strokeStyle: "#ffffff", lineWidth: 1.5 * devicePixelRatio });
    pen.fill();
    pen.stroke();
  }
}

function paintSpectrum(pen, x, { top, height }) {
  if (!spectrum) return;
  const left = x(spectrum.start);
  const width = x(spectrum.start + picture.width * spectrum.step) - left;
  // The first bin is centred one bin above 0 Hz.
  pen.drawImage(picture, left, top - height / spectrum.bins / 2, width, height);
}

function heatColours() {
  const pen = byId("colour-key").getContext("2d");
  const ramp = pen.createLinearGradient(0, 0, 255, 0);
  HEAT.forEach((stop, at) => ramp.addColorStop(at / (HEAT.length - 1), stop));
  pen.fillStyle = ramp;
  pen.fillRect(0, 0, 255, 1);
  return new Uint32Array(pen.getImageData(0, 0, 255, 1).data.buffer);
}
