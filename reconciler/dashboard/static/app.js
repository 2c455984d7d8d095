// Chooses the page by the address, and tells it when there is news.

import { byId } from "./dom.js";
import * as list from "./list.js";
import { listen } from "./live.js";
import { showLoss, showStanding } from "./notices.js";
import * as service from "./service.js";
import { setClock, tick } from "./words.js";

let page = list;
let edition = null;

// A service is at #/NS/NAME, and a plain object at #/KIND/NS/NAME, where NS may be empty.
function route() {
  const name = location.hash.match(/^#\/((?:[^/?]+\/[^/?]*|[^/?]+)\/[^/?]+)$/)?.[1];
  page = name ? service : list;
  byId("list").hidden = page !== list;
  byId("service").hidden = page !== service;
  document.title = name ? `${name} · reconciler` : "reconciler";
  page.enter(name);
}

function onNews(standing) {
  setClock(standing.now);
  showStanding(standing);
  list.setIsSure(standing.leads && standing.seen >= standing.declared && Boolean(standing.commit));
  // A service's history reaches Git after its last news, so its page follows heartbeats too.
  if (standing.edition !== edition || page === service) page.refresh();
  edition = standing.edition;
}

function onLoss() {
  edition = null;
  showLoss();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const searches = event.key === "/" && event.target !== byId("search");
  if (page === service && (searches || event.key === "Escape")) {
    history.pushState(null, "", list.address());
    route();
  } else if (page === list && !searches) {
    list.onKey(event);
  }
  if (searches) {
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
setInterval(tick, 1000);
route();
listen(onNews, onLoss);
