// One service: where it stands, what would move it, and how it got there. A plain object
// has only the first part.

import { drawCourse } from "./chart.js";
import { byId, html, show } from "./dom.js";
import { drawEvidence } from "./evidence.js";
import { chosenCourse, drawHistory } from "./history.js";
import { address } from "./list.js";
import { get, inTurn } from "./live.js";
import { drawStages } from "./stages.js";
import { badge, capital, meter, readiness, serviceName, short, timer } from "./words.js";

// `detail` is undefined until it is loaded, and null for a service that the controller does not know.
let view = {};

const isPlain = (name) => name.split("/").length === 3;

export function enter(name) {
  view = { name };
  draw();
  byId("service").focus();
  refresh();
}

export const refresh = inTurn(async () => {
  const asked = view;
  asked.detail = await get(`${isPlain(asked.name) ? "objects" : "services"}/${asked.name}`);
  draw();
  if (asked.detail && asked.detail.record !== asked.record) refreshHistory();
});

const refreshHistory = inTurn(async () => {
  const asked = view;
  const record = asked.detail?.record;
  if (record === asked.record) return;
  try {
    asked.past = await get(`services/${asked.name}/history`);
    asked.record = record;
  } catch {
    asked.past ??= { releases: [], unreadable: true };
  }
  draw();
});

function choose(release) {
  view.chosen = view.chosen === release.started ? null : release.started;
  draw();
  byId("course").scrollIntoView({ block: "nearest" });
}

function draw() {
  const { name, detail, past } = view;
  const { row, policy, words, commands, advice, stagePlan, revisions, evidence } = detail ?? {};
  const course = detail && !isPlain(name) && chosenCourse(view);
  const unknown = detail === null;
  show(byId("summary"), { name, row, policy, words, commands, advice, unknown }, summary);
  show(byId("stages"), stagePlan?.length > 0 && { stagePlan, group: row.group }, drawStages);
  show(byId("revisions"), revisions?.length > 0 && revisions, drawRevisions);
  show(byId("evidence"), evidence?.length > 0 && evidence, drawEvidence);
  show(byId("history"), detail && past && { ...past, shown: course?.started }, (data) =>
    drawHistory(data, choose),
  );
  show(byId("course"), course && { ...course, innerWidth }, drawCourse);
}

function summary({ name, row, policy, words, commands = [], advice, unknown }) {
  const title = html(
    "div.title",
    html("a.back", { href: address(), id: "back", "aria-label": "All services" }, "←"),
    html("h1", serviceName(name)),
    row && badge(row.phase, row.group),
    row && facts(row, policy),
  );
  const noun = isPlain(name) ? "object" : "service";
  if (unknown) return [title, html("p.card.empty", `The controller knows no ${noun} of this name.`)];
  const quoted = advice?.split("`").map((part, index) => (index % 2 ? html("code", part) : part));
  return [title, row && standing(row, words, commands), advice && html("p.faint", quoted, ".")];
}

function facts(row, policy) {
  const fact = (label, value) => value && html("div", html("dt", label), html("dd", value));
  return html(
    "dl",
    fact("Image", row.images && html("code", row.images)),
    fact("Commit", row.commit && html("code", short(row.revision_commit))),
    fact("Last changed by", row.commit !== row.revision_commit && html("code", short(row.commit))),
    fact("Policy", policy && `${policy.name}, ${policy.strategy}`),
    fact("Budget", policy && `${policy.budget} pods for ${row.replicas} replicas`),
    fact("Peak", row.peak),
  );
}

function standing(row, words, commands) {
  const hasMore = row.detail && !row.message.includes(row.detail);
  // A message may start with a path or a hash, which must keep its case.
  const message = /^[a-z]{2,9}[ ,;]/.test(words) ? capital(words) : words;
  return html(
    `div.standing.card.${row.group}`,
    html(
      "div",
      html("p.message", message),
      html("p.faint", "For ", timer(row.since), hasMore && ` · ${row.detail}`),
    ),
    html("div.commands", commands.map(command)),
  );
}

function command({ command: text, effect }, index) {
  const code = html("code", text);
  const label = html("span.faint", { "aria-live": "polite" }, "Copy");
  async function onclick() {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      label.textContent = "Copied";
    } catch {
      label.textContent = "Selected"; // browsers keep the clipboard from plain HTTP
    }
    setTimeout(() => (label.textContent = "Copy"), 2000);
  }
  const button = { id: `copy${index}`, title: "Add --repo URL, or set RECONCILER_REPO", onclick };
  return [html("span.faint", effect), html("button", button, code, label)];
}

function drawRevisions(revisions) {
  const line = (each) =>
    html(
      "div.revision",
      html("code", each.revision),
      html("span.faint", each.role),
      html(
        "span.share",
        meter(each.traffic, each.role === "new" ? "moving" : "quiet"),
        `${each.traffic}%`,
      ),
      readiness(each.ready, each.wanted, " ready"),
      each.terminating > 0 && html("p.faint", `${each.terminating} terminating`),
      each.trouble && html("p.short", each.trouble),
    );
  return [html("h2", "Revisions"), revisions.map(line)];
}

addEventListener("resize", () => view.name && draw());
