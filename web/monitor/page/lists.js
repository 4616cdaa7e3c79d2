// A recording in words: its bouts, its summary, its stream's corrections and other recordings.

import { link } from "./address.js";
import { byId, colour, dateAndTime, elapsed, element, ifChanged, nameOf, timeOfDay, tint, write } from "./text.js";

const MOST_BOUTS = 500;
const PHASES = { open: "open", ended: "ended", idle: "fell silent", restarted: "cut short by a restart" };
const FATES = {
  "in force": "In force",
  pending: "Pending: no worker has taken it yet",
  undoing: "Undo is pending",
  dropped: "Dropped: only the latest 64 are kept",
  dormant: "Dormant: another model is serving",
  rejected: "Rejected",
};

export const fate = ({ state, reason }) => FATES[state] + (reason && `: ${reason}`);

export function drawBouts(bouts, origin, alarm, go) {
  const kinds = byId("bout-kind");
  const states = [...new Set(bouts.map(({ state }) => state))].sort();
  ifChanged(kinds, states, () => {
    const chosen = kinds.value;
    kinds.replaceChildren(new Option("All", ""), ...states.map((state) => new Option(nameOf(state), state)));
    kinds.value = states.includes(chosen) ? chosen : "";
  });
  const matching = bouts.filter(({ state }) => [state, ""].includes(kinds.value));
  // No alarm is left out of a long list.
  const shown = matching.filter(({ state }, at) => state === alarm || at >= matching.length - MOST_BOUTS);
  const left = matching.length - shown.length;
  write(byId("more-bouts"), left ? `${left} earlier ones are in the export, and on the timeline.` : "");
  const time = (seconds) => (origin === null ? elapsed(seconds) : timeOfDay(origin + seconds));
  const list = byId("bouts");
  while (list.children.length > shown.length) list.lastChild.remove();
  shown.forEach(({ start, end, state }, at) => {
    const line = list.children[at] ?? list.appendChild(element("button", "entry", ...[0, 1, 2].map(() => element("span"))));
    line.onclick = () => go(start);
    ifChanged(line, [start, end, state, Math.round(origin)], () => {
      const texts = [nameOf(state), `${time(start)} – ${time(end)}`, elapsed(end - start)];
      texts.forEach((text, column) => write(line.children[column], text));
      tint(line, colour(state));
    });
  });
}

export function drawSummary(summary) {
  ifChanged(byId("summary"), summary, (list) => list.replaceChildren(
    ...Object.entries(summary).map(([name, value]) => element(
      "div", "", element("dt", "", name.replace(/_min$/, "").replaceAll("_", " ")),
      element("dd", "number", value === null ? "—" : String(+value.toFixed(1))),
    )),
  ));
}

export function drawCorrections(track, corrections, undo) {
  const inForce = corrections.filter(({ state }) => state === "in force").length;
  write(byId("correction-count"), `${inForce} in force`);
  ifChanged(byId("corrections"), [track, corrections], (list) => list.replaceChildren(
    ...corrections.toReversed().map((correction) => {
      const { recording, window, label, state } = correction;
      const where = Object.assign(element("a", "", `window ${window} of ${recording}`), { href: link({ ...track, recording, window }) });
      const button = Object.assign(element("button", "", "Undo"), { onclick: () => undo(correction) });
      button.hidden = !["in force", "pending", "dormant"].includes(state);
      const about = element("span", "", where, element("small", "dim", fate(correction)));
      return tint(element("div", "entry", element("span", "", label), about, button), colour(label));
    }),
  ));
}

export function drawRecordings(track, recordings, shown) {
  byId("recordings").hidden = false;
  ifChanged(byId("recordings"), [track, recordings, shown], (choice) => choice.replaceChildren(
    ...recordings.map(({ name, state, began, restart }) => {
      const facts = [name, began && dateAndTime(began), restart && "after a restart", PHASES[state]];
      return new Option(facts.filter(Boolean).join(" · "), name, false, name === shown);
    }),
  ));
  const at = recordings.findIndex(({ name }) => name === shown);
  const earlier = recordings[at]?.restart && recordings[at + 1];
  byId("restart").hidden = !earlier;
  ifChanged(byId("restart"), [track, earlier], (notice) => earlier && notice.replaceChildren(
    "The device restarted, or sent a backlog, and this recording began.",
    Object.assign(element("a", "", "Open the one before"), { href: link({ ...track, recording: earlier.name }) }),
  ));
}
