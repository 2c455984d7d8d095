"""Serves the dashboard: where it listens, whom it answers, and what a page may do."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from reconciler.controller.events import EventBus
from reconciler.controller.settings import Settings
from reconciler.dashboard.live_view import LiveView
from reconciler.dashboard.records import Records
from reconciler.dashboard.routes import Routes
from reconciler.net.server import Address, serve

log = structlog.get_logger()


USUAL: Address = ("127.0.0.1", 7780)
_LOCAL_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@asynccontextmanager
async def serve_dashboard(
    settings: Settings, address: Address | None, bus: EventBus
) -> AsyncIterator[None]:
    window = LiveView(bus, Records(settings))
    bus.listeners.append(window.note)
    bus.object_listeners.append(window.note_object)
    async with served(window, address) as url:
        log.info("serving the dashboard", url=url)
        yield


@asynccontextmanager
async def served(window: LiveView, address: Address | None) -> AsyncIterator[str]:
    """Gives its URL. Without an address it takes the usual one, or else a free port."""

    @web.middleware
    async def only_by_a_local_name(request: web.Request, handler: Handler) -> web.StreamResponse:
        """Any site can point a name of its own at 127.0.0.1, and then read what answers."""
        is_private = all(ip_address(host).is_loopback for host, _ in bound)
        if is_private and not _LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPMisdirectedRequest(text="Open this as localhost or 127.0.0.1.\n")
        return await handler(request)

    app = web.Application(middlewares=[only_by_a_local_name])
    app.add_routes(Routes(window).table())
    app.on_response_prepare.append(_add_headers)
    # An event stream never ends by itself, so nothing is gained by waiting for it.
    choices = [address] if address else [USUAL, (USUAL[0], 0)]
    failure = "--dashboard cannot listen"
    async with serve(
        app, *choices, failure=failure, handler_cancellation=True, shutdown_timeout=0.05
    ) as bound:
        host, port = bound[0]
        yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
