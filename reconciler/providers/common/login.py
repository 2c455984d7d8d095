"""One measurement's connection to a server: its headers, its login and its timeout."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus

from yarl import URL

from reconciler.core.objects import dig
from reconciler.core.text import one_line
from reconciler.net.client import Reply, Request, parse_url, post_form, send, server_of
from reconciler.providers.base import ProviderError
from reconciler.providers.common.aws import Signer
from reconciler.providers.common.rate_limits import is_rate_limit, pause_after
from reconciler.spec.providers import HttpOptions, OAuth2

if TYPE_CHECKING:
    import aiohttp

_SHORTEST_SECRET = 4  # hiding every "1" would garble a message and protect nothing
_OAUTH2_ERRORS = (
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
)


@dataclass(frozen=True, repr=False)
class LoggedInClient:
    session: "aiohttp.ClientSession"
    deadline: float
    headers: dict[str, str]
    secrets: frozenset[str]
    signer: Signer | None = None

    def signing(self, signer: Signer) -> "LoggedInClient":
        return replace(self, signer=signer, secrets=self.secrets | signer.secrets)

    async def send(self, request: Request) -> Reply:
        request = replace(request, url=request.url.with_user(None)).with_headers(self.headers)
        if self.signer:
            request = self.signer.signed(request)
        return await send(self.session, request, self.deadline)

    async def query(
        self, request: Request, is_throttled: Callable[[Reply], bool] = lambda _: False
    ) -> Reply:
        """Sends what is safe to repeat, and waits out a rate limit if there is time for that."""
        refusals = count()
        while is_rate_limit(reply := await self.send(request)) or is_throttled(reply):
            pause = pause_after(reply, next(refusals))
            if asyncio.get_running_loop().time() + pause >= self.deadline:
                raise ProviderError(
                    f"{server_of(request.url)} answered HTTP {reply.status}: a rate limit, "
                    f"and the timeout leaves no time to wait {pause:.3g}s for another try"
                )
            await asyncio.sleep(pause)
        return reply

    def refusal(self, who: str, reply: Reply, errors: Any) -> ProviderError:
        """`errors` are the server's: one or a list, each a text or an object that holds one."""
        each_error = filter(None, errors if isinstance(errors, list) else [errors])
        words = "; ".join(str(dig(x, "message") or dig(x, "detail") or x) for x in each_error)
        said = f": {self.quote(words)}" if words else ""
        return ProviderError(f"{who} answered HTTP {reply.status}{said}")

    def quote(self, text: str) -> str:
        """A server's own words, less anything of ours that it has echoed."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return one_line(text, 500)


@asynccontextmanager
async def log_in(
    options: HttpOptions, url: URL, seconds: float, keys: Mapping[str, str] | None = None
) -> AsyncIterator[LoggedInClient]:
    """All requests, the one for a token too, share the `seconds`. `keys` are further headers."""
    import aiohttp  # slow to import, and `validate` sends nothing

    deadline = asyncio.get_running_loop().time() + seconds
    headers = {header.key.title(): header.value for header in options.headers} | dict(keys or {})
    secrets = {url.user or "", url.password or "", url.raw_query_string, *url.query.values()}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=not options.insecure),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        if oauth2 := options.authentication.oauth2:
            headers["Authorization"] = f"Bearer {await _token(session, oauth2, deadline)}"
        elif basic := options.authentication.basic_auth:
            password = basic.password.rstrip("\r\n")
            headers["Authorization"] = _basic(basic.username.strip(), password)
            secrets.add(password)
        elif url.user or url.password:
            headers.setdefault("Authorization", _basic(url.user or "", url.password or ""))
        secrets |= {*headers.values(), *headers.get("Authorization", "").split()[1:]}
        yield LoggedInClient(session, deadline, headers, frozenset(secrets))


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


async def _token(session: "aiohttp.ClientSession", oauth2: OAuth2, deadline: float) -> str:
    """The client credentials grant. Servers want the secret either in a header or in the form."""
    url = parse_url(oauth2.token_url, "tokenUrl").with_user(None)
    name, secret = oauth2.client_id.strip(), oauth2.client_secret.strip()
    form = {"grant_type": "client_credentials"}
    if oauth2.scopes:
        form["scope"] = " ".join(oauth2.scopes)
    login = {"Authorization": _basic(quote_plus(name), quote_plus(secret))}
    for request in (
        post_form(url, form).with_headers(login),
        post_form(url, form | {"client_id": name, "client_secret": secret}),
    ):
        reply = await send(session, request.with_headers({"Accept": "application/json"}), deadline)
        token = dig(reply.json(), "access_token")
        if reply.ok and isinstance(token, str) and re.fullmatch(r"[ -~]+", token):
            return token
    code = dig(reply.json(), "error")
    reason = f", {code}" if code in _OAUTH2_ERRORS else ""
    raise ProviderError(f"{server_of(url)} gave no OAuth2 token (HTTP {reply.status}{reason})")
