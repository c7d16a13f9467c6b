// Strings become text nodes and attribute values, and are never parsed as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "colour") node.style.setProperty("--worker", value);
    else if (name === "part") node.style.setProperty("--part", value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(child => child !== false && child !== undefined));
  return node;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const show = (id, ...children) => document.getElementById(id).replaceChildren(...children.flat());

// A heading that starts with # is that of a column of numbers.
export function table(headings, rows) {
  const cell = (tag, content, i) => html(tag, headings[i].startsWith("#") ? { class: "number" } : {}, content);
  return html("table", {},
    html("tr", {}, headings.map((heading, i) => cell("th", heading.replace("#", ""), i))),
    rows.map(row => html("tr", {}, row.map((content, i) => cell("td", content, i)))));
}
