import { html, table } from "./dom.js";
import { count, sum } from "./format.js";

const mostSteps = 6, mostKeys = 5;

export const share = part => `${Math.round(100 * part)}%`;

export const bar = part => html("span", { class: "bar" }, html("span", { part: Math.min(part, 1) }));

// stepShares divides the busy time of some tasks among their steps, the largest first.
export function stepShares(tasks) {
  const all = tasks.flatMap(task => task.steps ?? []), total = sum(all, step => step.share), shares = new Map();
  for (const step of all) shares.set(step.step, (shares.get(step.step) ?? 0) + step.share / total);
  return [...shares].filter(([, part]) => part >= 0.005).sort((a, b) => b[1] - a[1]).slice(0, mostSteps);
}

const text = content => html("span", { class: "name", title: content }, content);

// diagnosis says where a stage's time goes, and which of its keys are hot. An idle stage has nothing to say.
export function diagnosis(stage, hotKeys) {
  const steps = stepShares(stage.tasks), keys = hotKeys.slice(0, mostKeys);
  if (steps.length + keys.length === 0) return false;
  return html("div", { class: "diagnosis" },
    steps.length > 0 && table(["Step", "", "#Of busy time"], steps.map(([step, part]) => [text(step), bar(part), share(part)])),
    keys.length > 0 && table(["Hot key", "#Task", "#Of its records", "#Records / s"],
      keys.map(key => [html("code", {}, text(key.key)), key.partition, share(key.share), count(key.per_second)])));
}
