"""The dashboard's routes. Only its own pages use the JSON, which may change in any release."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from aiohttp import web

from reconciler.controller.threads import in_thread
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import ServiceKey, digest
from reconciler.dashboard.detail import detail
from reconciler.dashboard.history import Archive, read_past
from reconciler.dashboard.live_view import LiveView
from reconciler.dashboard.rows import Json, page
from reconciler.kube import clock
from reconciler.status.objects import object_key, plain_advice

MOST_ROWS = 200
_LONGEST_SEARCH = 200
_HEARTBEAT = 5.0
_STATIC = Path(__file__).with_name("static")
# Not by `mimetypes`, which follows the machine's own tables.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_LOGIN = re.compile(r'://[^\s/"\\]*@')


class Routes:
    def __init__(self, window: LiveView) -> None:
        self._window = window
        self._reading = asyncio.Lock()

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/api/events", self._events, allow_head=False),
            web.get("/api/services", self._services),
            web.get("/api/services/{namespace}/{name}", self._service),
            web.get("/api/services/{namespace}/{name}/history", self._history),
            web.get("/api/objects/{kind}/{namespace:[^/]*}/{name}", self._object),
            web.get("/", _file),
            web.get(r"/{name:[a-z]+\.(?:css|js|svg)}", _file),
        ]

    async def _events(self, request: web.Request) -> web.StreamResponse:
        """Says that something has changed. A page then asks for the part that it shows."""
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        told, told_at = None, 0.0
        with suppress(ConnectionError):
            while True:
                self._window.catch_up()
                store = self._window.store
                news = asdict(self._window.standing()) | {"edition": store.edition}
                if news != told or time.monotonic() - told_at > _HEARTBEAT:
                    told, told_at = news, time.monotonic()
                    seen = store.services_seen
                    text = _encoded(news | {"seen": seen, "now": clock.now()})
                    await response.write(f"data: {text}\n\n".encode())
                await asyncio.sleep(0.4 + len(store.rows) / 10_000)  # as sorting takes longer
        return response

    async def _services(self, request: web.Request) -> web.Response:
        search, group = request.query.get("search", ""), request.query.get("group", "")
        if len(search) > _LONGEST_SEARCH:
            raise web.HTTPBadRequest(text=f"A search has at most {_LONGEST_SEARCH} characters.")
        start, count = _number(request, "start", 0), _number(request, "count", MOST_ROWS)
        ordered = self._window.store.ordered
        return _reply(page(ordered, search, group, start, min(count, MOST_ROWS)))

    async def _service(self, request: web.Request) -> web.Response:
        window, key = self._window, ServiceKey(**request.match_info)
        if not (row := window.store.rows.get(key)):
            raise web.HTTPNotFound(text="The controller knows no service of this name.")
        timeline, archive = window.store.timelines.get(key), window.archive(key)
        found = detail(row, window.rollout(key), timeline, window.standing().cluster)
        # The page reads the history again only when this changes.
        return _reply(found | {"record": archive and digest(archive.content.hex())})

    async def _object(self, request: web.Request) -> web.Response:
        key = object_key(*(request.match_info[each] for each in ("namespace", "kind", "name")))
        if not (row := self._window.store.rows.get(key)):
            raise web.HTTPNotFound(text="The controller knows no object of this name.")
        return _reply({"row": row.as_json(), "words": row.message, "advice": plain_advice(key)})

    async def _history(self, request: web.Request) -> web.Response:
        if not (archive := self._window.archive(ServiceKey(**request.match_info))):
            return _reply({"releases": [], "more": False})
        try:
            # A thread goes on when its caller hangs up, so the lock must too.
            return _reply(await asyncio.shield(self._in_turn(archive)))
        except (BadInput, Unreachable):
            raise web.HTTPServiceUnavailable(text="The history cannot be read just now.") from None

    async def _in_turn(self, archive: Archive) -> Json:
        async with self._reading:
            return await in_thread(lambda: read_past(archive))


async def _file(request: web.Request) -> web.Response:
    path = _STATIC / request.match_info.get("name", "index.html")
    try:
        body = await asyncio.to_thread(path.read_bytes)
    except OSError:
        raise web.HTTPNotFound from None
    return web.Response(body=body, content_type=_TYPES[path.suffix], charset="utf-8")


def _number(request: web.Request, name: str, default: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text := request.query.get(name, str(default))):
        raise web.HTTPBadRequest(text=f"`{name}` must be a whole number.")
    return int(text)


def _reply(value: Json) -> web.Response:
    return web.json_response(value, dumps=_encoded)


def _encoded(value: Json) -> str:
    """Messages quote what people and servers wrote, which may be a URL with a login in it."""
    return _LOGIN.sub("://", json.dumps(value, separators=(",", ":")))
