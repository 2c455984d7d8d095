"""HTTP requests that are bounded in size and time, and whose errors give no credential away.

aiohttp is imported where it is used. It is slow to import, and `validate` imports this module,
through the providers, without sending anything.
"""

import asyncio
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from yarl import URL

if TYPE_CHECKING:
    import aiohttp

LARGEST_REPLY = 8 * 2**20
_MOST_REDIRECTS = 10
_REDIRECTS_TO_GET = (301, 302, 303)
_REDIRECTS = (*_REDIRECTS_TO_GET, 307, 308)


class HttpError(Exception):
    """A request got no usable reply. The message names the server, and nothing else of the URL."""


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: URL
    headers: dict[str, str] = field(default_factory=dict)  # names in Title-Case
    body: bytes | None = None
    follows_redirects: bool = True

    def with_headers(self, headers: dict[str, str]) -> "Request":
        return replace(self, headers=self.headers | headers)


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return self.body.decode("utf-8-sig", "replace")

    def json(self, otherwise: Any = None) -> Any:
        """Every number is a float."""
        try:
            return json.loads(self.text, parse_int=float, parse_constant=_not_json)
        except ValueError:
            return otherwise
        except RecursionError:
            raise HttpError("the reply's JSON is nested too deeply") from None


def _not_json(word: str) -> None:
    raise ValueError(word)


def parse_url(text: str, name: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise HttpError(f"{name} is not an http or https URL")


def server_of(url: URL) -> str:
    """All that an error may say of a URL. Even a path can be a credential, as a webhook's is."""
    return str(url.origin())


def below(base: URL, path: str) -> URL:
    """An address may end in a path prefix, and have a query of its own."""
    return base.with_path(f"{base.raw_path.rstrip('/')}/{path}", encoded=True, keep_query=True)


def post_json(url: URL, value: object) -> Request:
    return Request("POST", url, {"Content-Type": "application/json"}, json.dumps(value).encode())


def post_form(url: URL, fields: dict[str, str]) -> Request:
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return Request("POST", url, headers, urlencode(fields).encode())


async def send(session: "aiohttp.ClientSession", request: Request, deadline: float) -> Reply:
    """`deadline` is on the event loop's clock."""
    import aiohttp

    try:
        async with asyncio.timeout_at(deadline):
            for _ in range(_MOST_REDIRECTS + 1):
                async with session.request(
                    request.method,
                    request.url,
                    headers=request.headers,
                    data=request.body,
                    allow_redirects=False,
                ) as response:
                    moved = response.status in _REDIRECTS and "Location" in response.headers
                    if not (moved and request.follows_redirects):
                        body = await _body(response, request.url)
                        return Reply(response.status, body, response.headers)
                    request = _redirected(request, response.status, response.headers["Location"])
        trouble = f"redirected more than {_MOST_REDIRECTS} times"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        trouble = _trouble(error)
    raise HttpError(f"{server_of(request.url)} {trouble}")


async def _body(response: "aiohttp.ClientResponse", url: URL) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        body += chunk
        if len(body) > LARGEST_REPLY:
            raise HttpError(f"{server_of(url)} sent more than {LARGEST_REPLY // 2**20} MiB")
    return bytes(body)


def _redirected(request: Request, status: int, location: str) -> Request:
    """aiohttp would pass on every header but Authorization, and any of them can be a key."""
    old = request.url
    new = parse_url(str(old.join(URL(location))), f"the redirect from {server_of(old)}")
    request = replace(request, url=new.with_user(None))
    if status in _REDIRECTS_TO_GET:
        request = replace(request, method="GET", body=None)
    same_server = (old.scheme, old.host, old.port) == (new.scheme, new.host, new.port)
    upgraded = (old.host, old.port, new.scheme, new.port) == (new.host, 80, "https", 443)
    if same_server or upgraded:
        return request
    if request.body:
        raise HttpError(
            f"{server_of(old)} redirects to {server_of(new)}, and a request's body is not sent on "
            "to another server: give the final address"
        )
    return replace(request, headers={})


def _trouble(error: Exception) -> str:
    """In our own words, because aiohttp's quote the URL and parts of the reply."""
    import aiohttp

    match error:
        case TimeoutError():
            return "did not answer within the timeout"
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "unknown reason")
            return f"has a certificate that is not trusted: {reason}"
        case aiohttp.ClientSSLError():
            return "failed the TLS handshake: does it serve plain http?"
        case aiohttp.ClientConnectorDNSError():
            return "cannot be reached: its name does not resolve"
        case aiohttp.ClientConnectorError():
            return f"cannot be reached: {os.strerror(error.errno) if error.errno else 'no route'}"
        case ValueError():
            return "cannot be asked: a header, a token or a redirect is malformed"
    return f"broke off or garbled its reply ({type(error).__name__})"
