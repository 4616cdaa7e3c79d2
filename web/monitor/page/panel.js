// One window in full: its probabilities, its evidence, and the buttons that correct it.

import {
  STATUSES, byId, colour, displayOrder, elapsed, element, fill, percent, tint, write,
} from "./text.js";

let described = "";
let offered = "";

/** `label` is null while there is none to show; `held` says that the user chose it. */
export function drawPanel({ label, held, stale, classes, corrected, refused, unsent }) {
  const current = stale && !held ? null : label;
  const key = JSON.stringify([current, stale]);
  if (key !== described) describe(current, stale);
  described = key;

  byId("live").ariaPressed = !held;
  byId("correct").hidden = !current;
  byId("review").hidden = held;
  byId("classes").hidden = byId("outcome").hidden = !held;
  if (!current || !held) return;
  if (offered !== JSON.stringify(classes)) byId("classes").replaceChildren(...classes.map(classButton));
  offered = JSON.stringify(classes);
  const truth = corrected.get(label.window);
  for (const button of byId("classes").children) button.ariaPressed = button.value === truth;
  const reason = refused.get(label.window);
  const problem = unsent ? `Not sent: ${unsent}` : reason && `Rejected: ${reason}`;
  const state = truth ? `Correction sent: ${truth}` : "Choose the true label. It guides later windows.";
  write(byId("outcome-text"), problem || state);
  byId("outcome").className = problem ? "alarm" : truth ? "ok" : "";
  byId("undo").hidden = !truth;
}

function classButton(name) {
  return Object.assign(tint(element("button", "", name), colour(name)), { value: name });
}

function describe(label, stale) {
  const status = label?.status ?? (stale ? "stale" : "ok");
  byId("withheld").hidden = status === "ok";
  byId("withheld").className = label ? "signal" : "stale";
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
  const format = { dateStyle: "medium", timeStyle: "medium" };
  return [
    `${elapsed(start, decimals)} – ${elapsed(end, decimals)}`,
    time !== null && new Date(1000 * time).toLocaleString(undefined, format),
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
