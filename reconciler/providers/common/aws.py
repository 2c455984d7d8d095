"""Signs requests with the controller's own AWS identity.

botocore finds and renews the credentials, names the endpoints and does the arithmetic. Our own
client sends the request, so that the reply is bounded in size and time. botocore is an extra, and
is imported only when something is to be signed.
"""

import asyncio
import logging
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from yarl import URL

from reconciler.net.client import Request, parse_url
from reconciler.providers.base import ProviderError
from reconciler.spec.providers import AWS_REGION, SigV4

T = TypeVar("T")

# botocore blocks, and its sessions are not safe to share between threads.
_THREAD = ThreadPoolExecutor(1, "aws")
_MANAGED_PROMETHEUS = re.compile(
    rf"(?:vpce-[-a-z0-9]+\.)?aps-workspaces(?:-fips)?\.({AWS_REGION})\."
    r"(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)"
)


@dataclass(frozen=True, repr=False)
class Signer:
    credentials: Any
    service: str
    region: str

    @property
    def secrets(self) -> set[str]:
        return set(filter(None, self.credentials[:3]))

    def signed(self, request: Request) -> Request:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        # botocore signs the query as it is written, and AWS expects every sign in it escaped.
        query = urlencode(list(request.url.query.items()), quote_via=quote)
        url = URL(f"{request.url.with_query(None)}?{query}".removesuffix("?"), encoded=True)
        headers = {name: text for name, text in request.headers.items() if name != "Host"}
        theirs = AWSRequest(request.method, str(url), headers, request.body)
        SigV4Auth(self.credentials, self.service, self.region).add_auth(theirs)
        return replace(request, url=url, headers=dict(theirs.headers), follows_redirects=False)


def managed_prometheus_region(url: URL) -> str:
    """Empty unless the server is Amazon's own."""
    found = _MANAGED_PROMETHEUS.fullmatch(url.host or "")
    return found[1] if found and url.scheme == "https" else ""


async def signer_for(service: str, login: SigV4, deadline: float) -> Signer:
    def find() -> Signer:
        region = _region(login)
        return Signer(_credentials(login, region).get_frozen_credentials(), service, region)

    return await _in_the_thread(find, deadline)


async def endpoint_of(service: str, login: SigV4, deadline: float) -> URL:
    """Amazon's for the region, unless the controller's settings name another."""

    def find() -> str:
        client = _session(login.profile).create_client(service, _region(login))
        return str(client.meta.endpoint_url)

    return parse_url(await _in_the_thread(find, deadline), f"the endpoint of {service}")


async def _in_the_thread(work: Callable[[], T], deadline: float) -> T:
    try:
        async with asyncio.timeout_at(deadline):
            return await asyncio.get_running_loop().run_in_executor(_THREAD, _explained, work)
    except TimeoutError:
        raise ProviderError("AWS gave no credentials within the timeout") from None


def _explained(work: Callable[[], T]) -> T:
    """In our own words, since botocore's may quote what a credential helper printed."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound
    except ImportError:
        raise ProviderError("AWS needs an extra; install it with: pip install '.[aws]'") from None
    try:
        return work()
    except ProfileNotFound:
        raise ProviderError("the controller's AWS configuration has no such profile") from None
    except ClientError as error:
        cause = f"{error.operation_name} answered {error.response['Error'].get('Code')}"
    except BotoCoreError as error:
        cause = type(error).__name__
    raise ProviderError(f"AWS gave no credentials: {cause}")


def _region(login: SigV4) -> str:
    region = login.region or os.environ.get("AWS_REGION")
    if not (region := region or _session(login.profile).get_config_variable("region")):
        raise ProviderError("no AWS region is known: give `region`, or set AWS_REGION")
    return str(region)


@lru_cache(16)
def _session(profile: str) -> Any:
    from botocore.config import Config
    from botocore.session import Session

    logging.getLogger("botocore").propagate = False  # it logs what credential helpers print
    session = Session(profile=profile or None)
    patience = Config(connect_timeout=3, read_timeout=5, retries={"total_max_attempts": 2})
    session.set_default_client_config(patience)
    return session


@lru_cache(64)
def _credentials(login: SigV4, region: str) -> Any:
    """They renew themselves, so a role is assumed about once an hour, and not for each query."""
    from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials

    session = _session(login.profile)
    if not (own := session.get_credentials()):
        advice = "give the controller a role, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        raise ProviderError(f"no AWS credentials were found: {advice}")
    if not login.role_arn:
        return own
    connect = partial(session.create_client, region_name=region)
    role = AssumeRoleCredentialFetcher(connect, own, login.role_arn)
    return DeferredRefreshableCredentials(role.fetch_credentials, "assume-role")
