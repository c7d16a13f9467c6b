import { svg } from "./dom.js";
import { most } from "./format.js";

const letter = 7.3, padding = 12, nodeHeight = 28, rowHeight = 38, gap = 34, longestName = 40;

// nodesOf returns a stage's steps, each after those that feed it, and a node for each re-key that leaves the stage.
function nodesOf(stage, steps) {
  const nodes = new Map();
  steps.forEach((step, i) => {
    const after = (step.after ?? []).map(j => nodes.get(j)).filter(node => node && !node.onward);
    if (step.stage === stage) {
      const from = steps[step.after?.[0]]?.stage ?? stage;
      nodes.set(i, from === stage ? { ...step, after } : { kind: "from stage", name: from, after, arrival: true });
    } else if (after.length > 0) {
      nodes.set(i, { kind: "re-key to stage", name: step.stage, after, onward: true });
    }
  });
  return [...nodes.values()];
}

function layOut(nodes) {
  const columns = [];
  for (const node of nodes) {
    const name = node.name ?? "";
    node.label = name.length > longestName ? `${name.slice(0, longestName - 1)}…` : name;
    node.width = 2 * padding + letter * `${node.kind} ${node.label}`.trim().length;
    node.column = most(node.after, before => before.column + 1);
    (columns[node.column] ??= []).push(node);
  }
  let x = 1;
  for (const column of columns) {
    let row = -1;
    for (const node of column) {
      node.row = row = Math.max(row + 1, node.after[0]?.row ?? 0);
      [node.x, node.y] = [x, 1 + row * rowHeight];
    }
    x += most(column, node => node.width) + gap;
  }
  return { width: Math.max(0, x - gap + 1), height: most(nodes, node => node.y) + nodeHeight + 1 };
}

function edge(from, to) {
  const y1 = from.y + nodeHeight / 2, y2 = to.y + nodeHeight / 2, bend = to.x - gap, tip = to.x - 3;
  return svg("path", { d: `M${from.x + from.width} ${y1}H${bend}C${bend + 16} ${y1} ${bend + 8} ${y2} ${tip - 6} ${y2}H${tip}m-4 -4l4 4l-4 4` });
}

function box(node) {
  const kind = node.onward || node.arrival ? "onward" : ["from", "to"].includes(node.kind) ? "topic" : "";
  return svg("g", { class: kind },
    svg("title", {}, `${node.kind} ${node.name ?? ""}`),
    svg("rect", { x: node.x, y: node.y, width: node.width, height: nodeHeight, rx: 7 }),
    svg("text", { x: node.x + padding, y: node.y + 18 }, svg("tspan", { class: node.label ? "kind" : "" }, node.kind), ` ${node.label}`));
}

export function graph(stage, steps) {
  const nodes = nodesOf(stage, steps);
  return svg("svg", { class: "graph", ...layOut(nodes), role: "img", "aria-label": `the steps of stage ${stage}` },
    nodes.flatMap(node => node.after.map(before => edge(before, node))), nodes.map(box));
}
