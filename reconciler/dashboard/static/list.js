// Every service and plain object, worst first. Only the rows near the viewport are fetched and drawn.

import { byId, html, show } from "./dom.js";
import { get, inTurn } from "./live.js";
import { badge, meter, number, readiness, serviceName, timer } from "./words.js";

const HEIGHT = 34; // of a row, as in list.css
const SPARE = 25; // rows above and below the viewport
const GROUPS = { failing: "Failing", held: "Needs a person", moving: "Moving", healthy: "Healthy" };

const [search, rows, sheet] = ["search", "rows", "sheet"].map(byId);
let group = "";
let page = { total: 0, start: 0, rows: [] };
let cursor = { index: 0, name: null }; // with a name, it follows its service when the order changes
let scrolled = 0;
let isSure = false; // that a service which is not listed does not exist

const visible = () => Math.ceil(rows.clientHeight / HEIGHT);
const pathOf = (row) => row && (row.kind ? `${row.kind}/${row.name}` : row.name);
const rowAt = (index) => page.rows[index - page.start];

export function address() {
  const given = Object.entries({ search: search.value, group }).filter(([, value]) => value);
  return given.length ? `#?${new URLSearchParams(given)}` : "#";
}

export function setIsSure(value) {
  if (value !== isSure) refresh();
  isSure = value;
}

export function enter() {
  const given = new URLSearchParams(location.hash.slice(1));
  search.value = (given.get("search") ?? "").slice(0, search.maxLength);
  group = Object.hasOwn(GROUPS, given.get("group")) ? given.get("group") : "";
  rows.scrollTop = scrolled;
  rows.focus();
  refresh();
}

export const refresh = inTurn(async () => {
  const start = Math.max(0, Math.floor(scrolled / HEIGHT) - SPARE);
  const query = { search: search.value, group, start, count: visible() + 2 * SPARE };
  page = await get(`services?${new URLSearchParams(query)}`);
  const found = page.rows.findIndex((row) => pathOf(row) === cursor.name);
  cursor.index = found < 0 ? within(cursor.index) : page.start + found;
  draw();
});

const within = (index) => Math.max(0, Math.min(index, page.total - 1));

function draw() {
  sheet.style.height = `${page.total * HEIGHT}px`;
  sheet.style.paddingTop = `${page.start * HEIGHT}px`;
  // Elements are kept, or a click that spans two updates would be lost.
  while (sheet.children.length > page.rows.length) sheet.lastChild.remove();
  while (sheet.children.length < page.rows.length) sheet.append(blankRow());
  page.rows.forEach((row, offset) => fill(sheet.children[offset], row, page.start + offset));
  for (const each of [search, rows]) each.setAttribute("aria-activedescendant", `row${cursor.index}`);
  const isUnknown = !isSure && !page.known;
  show(byId("groups"), [page.counts, group, isUnknown], groupButtons);
  byId("nothing").hidden = page.total > 0;
  const nothing = search.value || group ? "No service matches." : "No services yet.";
  byId("nothing").textContent = isUnknown ? "The services are not known yet." : nothing;
}

function blankRow() {
  const onclick = () => (cursor = { index: Number(node.id.slice(3)), name: node.hash.slice(2) });
  const node = html("a.row", { role: "option", tabindex: -1, onclick });
  return node;
}

function fill(node, row, index) {
  Object.assign(node, { id: `row${index}`, href: `#/${pathOf(row)}`, title: row.message });
  node.ariaSelected = index === cursor.index;
  node.ariaPosInSet = index + 1;
  node.ariaSetSize = page.total;
  show(node, row, cells);
}

function cells(row) {
  const isSplit = row.stable && row.stable !== row.revision;
  return [
    html("span", serviceName(pathOf(row))),
    badge(row.phase, row.group),
    html("span.wide", isSplit && row.stages > 0 && `${row.stage} of ${row.stages}`),
    html("span.wide.share", isSplit && [meter(row.traffic, row.group), `${row.traffic}%`]),
    row.revision ? readiness(row.ready, row.replicas) : html("span"),
    html(`span.wide${row.group === "healthy" ? ".faint" : ""}`, row.message),
    html("span.number.faint", timer(row.since)),
  ];
}

function groupButtons([counts, , isUnknown]) {
  const all = Object.values(counts).reduce((sum, count) => sum + count);
  return Object.entries({ "": "All", ...GROUPS }).map(([name, label]) =>
    html(
      "button",
      { id: `group-${name}`, "aria-pressed": name === group, onclick: () => filter(name) },
      name ? badge(label, counts[name] ? name : "quiet") : label,
      html("b", isUnknown ? "?" : number(name ? counts[name] : all)),
    ),
  );
}

function filter(chosen) {
  group = chosen;
  cursor = { index: 0, name: null };
  rows.scrollTop = scrolled = 0;
  history.replaceState(null, "", address());
  refresh();
}

function moveTo(wanted) {
  const index = within(wanted);
  const top = index * HEIGHT;
  cursor = { index, name: pathOf(rowAt(index)) };
  rows.scrollTop = Math.min(top, Math.max(rows.scrollTop, top + HEIGHT - rows.clientHeight));
  onScroll();
  draw();
}

function onScroll() {
  if (!rows.clientHeight) return; // the other page is shown
  scrolled = rows.scrollTop;
  const first = Math.floor(scrolled / HEIGHT);
  if (![first - 5, first + visible() + 5].map(within).every(rowAt)) refresh();
}

async function open() {
  if (document.activeElement === search || !rowAt(cursor.index)) await refresh();
  sheet.children[cursor.index - page.start]?.click();
}

export function onKey(event) {
  const inList = event.target === rows;
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: visible() - 1, PageUp: 1 - visible() };
  const step = { ...steps, ...(inList && { Home: -Infinity, End: Infinity }) }[event.key];
  if (step) {
    if (event.target !== search) rows.focus();
    moveTo(cursor.index + step);
  } else if (event.key === "Enter" && !event.target.closest("a, button, summary")) {
    open();
  } else if (event.key === "Escape") {
    search.value = "";
    filter("");
    rows.focus();
  } else {
    return;
  }
  event.preventDefault();
}

search.addEventListener("input", () => filter(group));
rows.addEventListener("scroll", onScroll);
new ResizeObserver(onScroll).observe(rows);
