import { svg } from "./dom.js";
import { colourOf, count, most } from "./format.js";

const height = 124, top = 8, bottom = 20, left = 42;

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return [1, 2, 3, 4, 6, 8, 10].map(step => step * power).find(limit => limit >= Math.max(value, 2));
}

// layers stacks one field of the workers' histories. A sample that a busy worker missed repeats its last.
function layers(workers, field, times) {
  let below = times.map(() => 0);
  return workers.map(worker => {
    const samples = new Map((worker.history ?? []).map(sample => [sample.at, sample[field]]));
    let last = 0;
    const floor = below;
    below = times.map((at, i) => floor[i] + (last = samples.get(at) ?? last));
    return { worker, floor, ceiling: below };
  });
}

export function chart(workers, field, width) {
  const all = [...new Set(workers.flatMap(w => (w.history ?? []).map(sample => sample.at)))].sort((a, b) => a - b);
  const end = all.at(-1) ?? 0, minutes = Math.min(5, Math.max(1, Math.ceil((end - (all[0] ?? 0)) / 60)));
  const times = all.filter(at => at >= end - 60 * minutes), stack = layers(workers, field, times);
  const limit = roundUp(most(stack.at(-1)?.ceiling ?? [], value => value));
  const x = at => width - (width - left) * (end - at) / (60 * minutes);
  const y = value => top + (height - top - bottom) * (1 - value / limit);
  const points = values => values.map((value, i) => `${x(times[i]).toFixed(1)},${y(value).toFixed(1)}`);
  return svg("svg", { class: "chart", height, role: "img", "aria-label": `${field} by worker, over the last ${minutes} min` },
    [0, limit / 2, limit].flatMap(value => [
      svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, count(value)),
    ]),
    svg("text", { x: left, y: height - 3 }, `${minutes} min ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
    stack.toReversed().map(({ worker, floor, ceiling }) => svg("g", { colour: colourOf(worker.instance) },
      svg("title", {}, worker.instance),
      svg("polygon", { class: "area", points: [...points(ceiling), ...points(floor).reverse()].join(" ") }),
      svg("polyline", { class: "edge", points: points(ceiling).join(" ") }))));
}
