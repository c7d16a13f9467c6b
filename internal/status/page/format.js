const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = n => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

export const counted = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export const clock = time => new Date(time).toLocaleTimeString("en-GB");

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

export const most = (items, of) => items.reduce((top, item) => Math.max(top, of(item)), 0);

// visible writes control characters, and marks that turn text around, as escapes.
export const visible = text =>
  text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, c => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

const palette = ["#3b6fe8", "#12a594", "#e08a1e", "#9b5de5", "#e5548a", "#5fa32b", "#1ba3d6", "#a9714b"];
const colours = new Map();

// A worker keeps its colour for as long as the page is open.
export function colourOf(instance) {
  if (!colours.has(instance)) colours.set(instance, palette[colours.size % palette.length]);
  return colours.get(instance);
}
