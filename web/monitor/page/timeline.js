// The hypnogram or timeline, and the spectrogram beneath it on the same seconds.

import { clipped, makeChart, markWindow, sideAxis, timeAxis } from "./chart.js";
import { STATUSES, WITHHELD, byId, colour, write } from "./text.js";

const HEAT = ["#0b1020", "#2a2a6e", "#2a6f97", "#2fb39b", "#b5dd54", "#fdf3a7"];

const picture = document.createElement("canvas");
const heat = heatColours();
let view = { range: [0, 1], lanes: [], windows: [], corrected: new Map(), held: null };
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
  hooks: { draw: [(chart) => clipped(chart, paintWindows), markHeld] },
});

const spectrogram = makeChart(byId("spectrogram"), {
  ...shared(() => [0, spectrum ? spectrum.bins * spectrum.binHz : 30]),
  axes: [timeAxis(), sideAxis({ space: 24, values: (_, splits) => splits.map((hz) => `${hz} Hz`) })],
  hooks: { draw: [(chart) => clipped(chart, paintSpectrum), markHeld] },
});

export function onTimelineClick(choose) {
  for (const chart of [timeline, spectrogram]) {
    chart.over.addEventListener("click", (event) => choose(chart.posToVal(event.offsetX, "x")));
  }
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

function paintWindows(pen, x, { top, height }) {
  const lane = height / Math.max(1, view.lanes.length);
  const middle = (state) => top + (view.lanes.indexOf(state) + 0.5) * lane;
  const thick = Math.min(lane * 0.5, 14 * devicePixelRatio);
  const visible = view.windows.filter((w) => w.end > view.range[0] && w.start < view.range[1]);
  let before = null;
  for (const window of visible) {
    // Overlapping windows each paint only what they add.
    const joined = before && window.start <= before.end + 1e-6;
    const left = Math.round(x(joined ? before.end : window.start));
    const width = Math.max(1, Math.round(x(window.end)) - left);
    if (view.lanes.includes(window.state)) {
      if (joined && before.state !== window.state && view.lanes.includes(before.state)) {
        pen.fillStyle = "#5d7186";
        pen.fillRect(left, middle(before.state), 1, middle(window.state) - middle(before.state));
      }
      pen.fillStyle = colour(window.state);
      pen.fillRect(left, middle(window.state) - thick / 2, width, thick);
    } else {
      pen.fillStyle = `${WITHHELD}26`;
      pen.fillRect(left, top, width, height);
      pen.fillStyle = WITHHELD;
      pen.fillRect(left, top, width, 2 * devicePixelRatio);
    }
    before = window;
  }
  nameWithheld(pen, x, top, visible);
  for (const window of visible) {
    const truth = view.corrected.get(window.number);
    if (!view.lanes.includes(truth)) continue;
    pen.beginPath();
    pen.arc(x((window.start + window.end) / 2), middle(truth), 4.5 * devicePixelRatio, 0, 2 * Math.PI);
    pen.fillStyle = colour(truth);
    pen.strokeStyle = "#ffffff";
    pen.lineWidth = 1.5 * devicePixelRatio;
    pen.fill();
    pen.stroke();
  }
}

// Names each run of windows without a label, where there is room.
function nameWithheld(pen, x, top, windows) {
  Object.assign(pen, { fillStyle: WITHHELD, textAlign: "center", textBaseline: "top" });
  pen.font = `${11 * devicePixelRatio}px Inter, system-ui, sans-serif`;
  let first = null;
  windows.forEach((window, at) => {
    first ??= window;
    if (windows[at + 1]?.state === window.state) return;
    const name = window.state.startsWith("!") && STATUSES.get(window.state.slice(1))?.[0];
    const [left, right] = [x(Math.max(first.start, view.range[0])), x(window.end)];
    if (name && pen.measureText(name).width < right - left) {
      pen.fillText(name, (left + right) / 2, top + 6 * devicePixelRatio);
    }
    first = null;
  });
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
