// Times, numbers and the small pieces that both pages share.

import { html } from "./dom.js";

let skew = 0;

/** Ages go by the controller's clock, which the browser's may not agree with. */
export const setClock = (seconds) => (skew = seconds - Date.now() / 1000);
export const now = () => Date.now() / 1000 + skew;

export const number = (value) => Math.round(value).toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const short = (commit) => commit.slice(0, 10);
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");

export function duration(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  const units = [[86400, "d"], [3600, "h"], [60, "m"], [1, "s"]];
  const index = units.findIndex(([size]) => whole >= size);
  if (index < 0 || index === 3) return `${whole}s`;
  const [[size, unit], [smaller, smallerUnit]] = units.slice(index);
  const [count, rest] = [Math.floor(whole / size), Math.floor((whole % size) / smaller)];
  return rest && count < 10 ? `${count}${unit} ${rest}${smallerUnit}` : `${count}${unit}`;
}

/** The time since or until a moment, which `tick` keeps up to date. */
export function timer(moment, direction = "since") {
  const at = typeof moment === "string" ? Date.parse(moment) / 1000 : moment;
  if (!Number.isFinite(at)) return null;
  const title = new Date(at * 1000).toLocaleString();
  return told(html("time", { "data-at": at, "data-direction": direction, title }));
}

function told(node) {
  const elapsed = now() - node.dataset.at;
  const text = duration(node.dataset.direction === "since" ? elapsed : -elapsed);
  if (node.textContent !== text) node.textContent = text;
  return node;
}

export const tick = () =>
  document.querySelectorAll("main:not([hidden]) time, #notices time").forEach(told);

const TONES = {
  healthy: ["Healthy", "Successful"],
  moving: ["Progressing", "Running"],
  held: ["Waiting", "Paused", "Inconclusive"],
  failing: ["Failed", "Degraded", "Invalid", "RollingBack", "RolledBack", "Error"],
};

export const toneOf = (word) => Object.keys(TONES).find((x) => TONES[x].includes(word)) ?? "quiet";

/** Each tone has a shape of its own too, for those who do not see its colour. */
export const badge = (word, tone = toneOf(word)) => html(`span.badge.${tone}`, word);

export const meter = (percent, tone) =>
  html(`span.meter.${tone}`, html("span", { style: { width: `${percent}%` } }));

export const readiness = (ready, wanted, unit = "") =>
  html((ready ?? wanted) < wanted ? "span.number.short" : "span.number", `${ready ?? "?"}/${wanted}${unit}`);

/** Of NS/NAME, or of a plain object's KIND.GROUP/NS/NAME. */
export function serviceName(path) {
  const [own, namespace, kind] = path.split("/").reverse();
  return [
    namespace && html("span.faint", `${namespace}/`),
    html("b", own),
    kind && [" ", html("span.kind", kind.split(".")[0])],
  ];
}
