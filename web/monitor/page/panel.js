// One window in full: its probabilities, its evidence, and the buttons that correct it.

import { fate } from "./lists.js";
import {
  STATUSES, byId, colour, dateAndTime, displayOrder, elapsed, element, fill, ifChanged, percent, tint, write,
} from "./text.js";

/** `label` is null while there is none to show; `absent` says why the latest is not the present. */
export function drawPanel({ label, held, absent, classes, correction, uncorrectable }) {
  const current = absent && !held ? null : label;
  ifChanged(byId("probabilities"), [current, absent], () => describe(current, absent));

  byId("live").ariaPressed = !held;
  byId("correct").hidden = !current;
  byId("review").hidden = held || Boolean(uncorrectable);
  byId("classes").hidden = !held || Boolean(uncorrectable);
  byId("outcome").hidden = !held && !uncorrectable;
  ifChanged(byId("classes"), classes, (row) => row.replaceChildren(...classes.map(classButton)));
  const standing = ["in force", "pending", "dormant"].includes(correction?.state);
  for (const button of byId("classes").children) button.ariaPressed = standing && button.value === correction.label;
  const hint = uncorrectable ?? "Choose the true label. It guides later windows.";
  write(byId("outcome-text"), correction ? `${correction.label} · ${fate(correction)}` : hint);
  byId("outcome").className = !correction ? "" : correction.state === "in force" ? "ok" : "signal";
  byId("undo").hidden = !standing;
}

function classButton(name) {
  return Object.assign(tint(element("button", "", name), colour(name)), { value: name });
}

function describe(label, absent) {
  const status = label?.status ?? absent ?? "ok";
  byId("withheld").hidden = status === "ok";
  byId("withheld").className = label ? "signal" : "silent";
  write(byId("withheld"), `No ${label ? "" : "current "}label. ${STATUSES.get(status)[1]}`);
  write(byId("window-name"), label ? `Window ${label.window}` : "Window");
  write(byId("window-facts"), label ? facts(label) : "");
  const revision = label?.revision ? ` · corrections ${label.revision}` : "";
  write(byId("model"), label ? `Model ${label.model}${revision}` : "");
  const labelled = Boolean(label?.probabilities);
  byId("probabilities").replaceChildren(
    ...(labelled ? bars("Probabilities", label.probabilities, label.label, 1, percent) : []),
  );
  byId("evidence").replaceChildren(...(labelled ? evidence(label) : []));
}

function facts({ start, end, time, coverage, channels, dropped }) {
  const decimals = Number.isInteger(start) && Number.isInteger(end) ? 0 : 1;
  return [
    `${elapsed(start, decimals)} – ${elapsed(end, decimals)}`,
    time !== null && dateAndTime(time - (end - start)),
    coverage < 1 && `${Math.floor(100 * coverage)}% of samples`,
    channels && `seen on ${channels.slice(0, 6).join(", ")}`,
    dropped && `${Object.keys(dropped).length} of the channels left out`,
  ].filter(Boolean).join(" · ");
}

function evidence(label) {
  if (!label.evidence) {
    return [element("h3", "", "Evidence"), element("p", "dim", "Start the worker with --evidence.")];
  }
  const { residuals, atoms } = label.evidence;
  const largest = Math.max(1e-9, ...Object.values(residuals));
  return [
    ...bars("Residuals · smaller fits better", residuals, label.label, largest, (r) => r.toFixed(2)),
    element("h3", "", "Heaviest reference windows"),
    ...atoms.map(({ label: name, source, weight }) => {
      const from = element("span", "source", source);
      const parts = [element("span", "", name), from, element("span", "number", weight.toFixed(3))];
      return tint(element("div", "line atom", ...parts), colour(name));
    }),
  ];
}

function bars(title, values, chosen, full, format) {
  const lines = displayOrder(Object.keys(values)).map((name) => {
    const bar = fill(element("span", "bar"), values[name] / full);
    const parts = [element("span", "", name), bar, element("span", "number", format(values[name]))];
    return tint(element("div", name === chosen ? "line chosen" : "line", ...parts), colour(name));
  });
  return [element("h3", "", title), ...lines];
}
