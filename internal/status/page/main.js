import { chart } from "./chart.js";
import { html, show, table } from "./dom.js";
import { clock, colourOf, count, counted, duration, most, sum, visible } from "./format.js";
import { dot, percent, stageCard } from "./stages.js";

const pollEvery = 2000, mostTroubles = 12, shownRounds = 5;

const reasons = {
  join: "a worker joined", restart: "a worker restarted", failover: "a dead worker was removed", drain: "a worker is leaving",
  layout: "partitions or stages changed", handover: "tasks were handed over", warm: "a copy caught up",
  done: "tasks reached their ends", probation: "a worker proved stable", leave: "a worker left or timed out",
};

function taskTrouble(task) {
  if (task.waiting_seconds >= 2) return ["warn", `has waited ${duration(task.waiting_seconds)} for: ${task.waiting}`];
  if (task.stalled_seconds >= 10) return ["warn", `has made no progress for ${duration(task.stalled_seconds)}`];
  if (task.state === "restoring" && task.restore_seconds >= 1) {
    return ["warn", `is restoring on ${task.instance}: ${percent(task)}%, about ${duration(task.restore_seconds)} left`];
  }
  return [];
}

function troublesOf(job, tasks) {
  const standbys = tasks.flatMap(task => task.standbys ?? []);
  const unowned = tasks.filter(task => task.state === "unowned").map(task => `${task.stage}/${task.partition}`);
  const some = unowned.slice(0, mostTroubles).join(", ") + (unowned.length > mostTroubles ? ", …" : "");
  return [
    ...job.unreachable.map(w => [`Worker ${w.instance}`, "bad", `cannot be reached: ${w.error}`]),
    unowned.length > 0 ? [counted(unowned.length, "task"), "bad", `without an owner that can be reached: ${some}`] : [],
    ...tasks.map(task => [`Task ${task.stage}/${task.partition}`, ...taskTrouble(task)]),
    ...standbys.map(s => [`Standby ${s.stage}/${s.partition} on ${s.instance}`, ...taskTrouble(s)]),
  ].filter(trouble => trouble.length > 1);
}

function showVerdict(tone, text) {
  document.getElementById("verdict").className = `pill ${tone}`;
  show("verdict", text);
}

function showTroubles(job, tasks) {
  const troubles = troublesOf(job, tasks), running = tasks.filter(task => task.state === "running").length;
  const tone = troubles.some(([, tone]) => tone === "bad") ? "bad" : troubles.length > 0 || running < tasks.length ? "warn" : "good";
  if (tasks.length === 0) showVerdict("warn", "Starting");
  else showVerdict(tone, `${running} of ${counted(tasks.length, "task")} running on ${counted(job.workers.length, "worker")}`);
  document.getElementById("attention").hidden = troubles.length === 0;
  show("troubles",
    troubles.slice(0, mostTroubles).map(([who, tone, what]) => html("li", {}, html("b", { class: tone }, who), what)),
    troubles.length > mostTroubles ? html("li", { class: "faint" }, `and ${troubles.length - mostTroubles} more`) : []);
}

function showFigures(job, tasks) {
  const figure = (value, unit) => html("span", {}, html("b", {}, value), unit);
  const total = field => count(sum(job.workers, w => w[field]));
  show("throughput", figure(total("in"), "in / s"), figure(total("out"), "out / s"), figure(total("dead_letters"), "dead letters"));
  show("lag", figure(total("lag"), "records"), figure(duration(most(tasks, task => task.lag_seconds)), "behind, at worst"));
  for (const [id, field] of [["throughput-chart", "in"], ["lag-chart", "lag"]]) {
    show(id, chart(job.workers, field, document.getElementById(id).clientWidth));
  }
}

function showWorkers(job) {
  const named = w => [dot(w.instance), html("span", { class: "name", title: w.instance }, w.instance)];
  const state = w => html("span", { class: w.unready ? "warn" : "good" }, w.unready ?? (w.awaits_rollout ? "waits for the rollout" : w.leader ? "ready, leader" : "ready"));
  const place = w => html("span", { class: "faint" }, [w.address, w.rack].filter(Boolean).join(" · "));
  const key = (kind, text) => [html("span", { class: `dot ${kind}` }), text];
  show("workers", table(["Worker", "State", "Address", "#Tasks", "#Standbys", "#In / s", "#Aborts", "#Up"], [
    ...job.workers.map(w => [named(w), state(w), place(w), w.owned, w.standbys, count(w.in), count(w.uncommitted),
      duration(Math.max(0, new Date(job.at) - new Date(w.started)) / 1000)]),
    ...job.unreachable.map(w => [named(w), html("span", { class: "bad" }, "unreachable"), place(w), "", "", "", "", ""]),
  ]), html("p", { class: "key" }, key("", "runs the task"), key("standby", "warm standby"), key("standby cold", "standby catching up")));
}

function render(job, hot) {
  const tasks = job.stages.flatMap(stage => stage.tasks);
  job.workers.forEach(w => colourOf(w.instance));
  document.title = `${job.job} · Lockstep`;
  show("job", job.job);
  show("updated", `Updated ${clock(job.at)}`);
  showTroubles(job, tasks);
  showFigures(job, tasks);
  show("stages", job.stages.map(stage => stageCard(stage, job.steps, hot.keys.filter(key => key.stage === stage.name))));
  showKeysNote(hot);
  showWorkers(job);
  show("rounds", table(["Round", "Time", "Reason", "#Workers", "#Took"], job.rounds.slice(0, shownRounds).map(round =>
    [round.generation, html("span", { class: "faint" }, clock(round.at)),
      reasons[round.cause] ?? round.cause, round.members, duration(round.seconds)])));
}

const parse = async response => JSON.parse(await response.text(), (_, value) => typeof value === "string" ? visible(value) : value);

const tokenField = document.getElementById("token");

// Keys are users' data, so the worker shows them only to those whose queries it would answer. The token stays in its field.
async function fetchKeys() {
  const token = tokenField.value.trim();
  try {
    const response = await fetch("status/keys", { headers: token ? { Authorization: `Bearer ${token}` } : {}, signal: AbortSignal.timeout(30000) });
    return response.ok ? await parse(response) : { keys: [], refused: response.status };
  } catch {
    return { keys: [], refused: token ? 401 : 0 };
  }
}

function showKeysNote(hot) {
  const notes = {
    401: tokenField.value ? "That is not the query token." : "Hot keys are shown with the query token.",
    403: "Hot keys are shown only on loopback, unless the workers have --query-token-file.",
  };
  const note = notes[hot.refused] ?? (hot.withheld ? "Some workers withhold their hot keys: give all of them the same --query-token-file." : "");
  show("keys-note", note);
  document.getElementById("keys").hidden = note === "";
  tokenField.hidden = hot.refused !== 401;
}

async function refresh() {
  try {
    const [response, hot] = await Promise.all([fetch("status/job", { signal: AbortSignal.timeout(30000) }), fetchKeys()]);
    if (!response.ok) throw new Error(`status ${response.status}`);
    render(await parse(response), hot);
    document.body.classList.remove("outdated");
  } catch (error) {
    document.body.classList.add("outdated");
    showVerdict("bad", `This worker does not answer (${error.message})`);
  }
}

// A tab that nobody looks at asks for nothing.
async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, pollEvery);
}

document.getElementById("keys").addEventListener("submit", event => {
  event.preventDefault();
  refresh();
});
refresh().then(() => setTimeout(poll, pollEvery));
