import { bar, diagnosis, share, stepShares } from "./diagnosis.js";
import { html } from "./dom.js";
import { colourOf, count, counted, duration, sum } from "./format.js";
import { graph } from "./graph.js";

// A stage with more tasks shows those that are not running, and then those that lag most, and the busiest.
const mostTiles = 128;

export const dot = (instance, kind = "", title = instance) => html("span", { class: `dot ${kind}`, colour: colourOf(instance), title });

export const percent = task => Math.floor(100 * task.restored / Math.max(1, task.restored + task.restore_lag));

const standby = s => dot(s.instance, s.warm ? "standby" : "standby cold",
  `standby on ${s.instance}: ${s.warm ? `${count(s.restore_lag)} behind` : `catching up, ${percent(s)}%`}`);

function state(task) {
  if (task.state === "running") return html("span", { class: task.waiting_seconds >= 2 ? "warn" : "faint" }, `lag ${count(task.lag)}`);
  if (task.state === "restoring") return html("span", { class: "warn" }, `restoring ${percent(task)}%`);
  return html("span", { class: task.state === "unowned" ? "bad" : "warn" }, task.state);
}

function tile(task, hotKeys) {
  const details = [
    `${task.stage}/${task.partition}`, task.instance, task.waiting && `waits for ${task.waiting}`,
    task.lag_seconds > 0 && `${duration(task.lag_seconds)} behind`, task.watermark && `event time ${task.watermark}`,
    task.time_awaits && `no event time yet from ${task.time_awaits}`,
    ...stepShares([task]).map(([step, part]) => `${share(part)} of its busy time in ${step}`),
    ...hotKeys.filter(key => key.partition === task.partition).map(key => `${share(key.share)} of its records have the key ${key.key}`),
  ];
  return html("div", {
    class: `task ${task.state} ${task.waiting_seconds >= 2 ? "waiting" : ""}`,
    colour: task.instance ? colourOf(task.instance) : "transparent", title: details.filter(Boolean).join("\n"),
  },
  html("div", {}, html("b", {}, task.partition), state(task)),
  html("div", {}, html("span", { class: "name" }, task.instance ?? "–"), task.instance && dot(task.instance), (task.standbys ?? []).map(standby)),
  task.busy !== undefined && html("div", { class: task.busy >= 0.8 ? "busy warn" : "busy faint" }, bar(task.busy), `${share(task.busy)} busy`),
  task.state === "restoring" && html("progress", { max: 100, value: percent(task) }));
}

function chosen(tasks) {
  const idle = task => Number(task.state !== "running");
  return tasks.toSorted((a, b) => idle(b) - idle(a) || b.lag - a.lag || (b.busy ?? 0) - (a.busy ?? 0)).slice(0, mostTiles).sort((a, b) => a.partition - b.partition);
}

// One line for each MapAsync and effect, over all tasks of the stage.
function callLines(tasks) {
  const all = tasks.flatMap(task => task.calls ?? []);
  return [...new Set(all.map(calls => calls.step))].map(step => {
    const total = field => sum(all.filter(calls => calls.step === step), calls => calls[field]);
    const figures = [
      `${count(total("in_flight"))} in flight`, `${count(total("waiting"))} without a result`, `${count(total("ended"))} ended`,
      total("ended") > 0 && `${duration(total("seconds") / total("ended"))} on average`,
    ];
    return html("p", { class: "calls" },
      html("b", {}, `calls of ${step}`), ` ${figures.filter(Boolean).join(" · ")} · `,
      html("span", { class: total("failed") > 0 ? "warn" : "faint" }, `${count(total("failed"))} failed`));
  });
}

export function stageCard(stage, steps, hotKeys) {
  const tiles = chosen(stage.tasks), watermark = stage.tasks.map(task => task.watermark).filter(Boolean).sort()[0];
  const totals = [
    tiles.length < stage.tasks.length ? `${tiles.length} of ${stage.tasks.length} tasks shown` : counted(tiles.length, "task"),
    `lag ${count(sum(stage.tasks, task => task.lag))}`, watermark && `event time ${watermark.slice(0, 19).replace("T", " ")} UTC`,
  ];
  return html("section", { class: "card" },
    html("div", { class: "stage-head" },
      html("h2", {}, "Stage"), html("h3", {}, stage.name),
      (stage.tables ?? []).map(name => html("span", { class: "table" }, `table ${name}`)),
      html("span", { class: "totals" }, totals.filter(Boolean).join(" · "))),
    html("div", { class: "scroll" }, graph(stage.name, steps)),
    callLines(stage.tasks),
    html("div", { class: "tasks" }, tiles.map(task => tile(task, hotKeys))),
    diagnosis(stage, hotKeys));
}
