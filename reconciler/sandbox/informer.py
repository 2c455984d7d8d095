"""Follows a collection of the API through broken watches."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from reconciler.core.errors import Unreachable
from reconciler.core.objects import Manifest
from reconciler.sandbox.api import ApiError, SandboxApi


def changes(api: SandboxApi, path: str) -> Iterator[tuple[str, Manifest | None]]:
    """Each object's uid and latest state, without end. The state is None once it has gone."""
    known: set[str] = set()
    while True:
        try:
            listing = api.get(path)
            assert listing is not None
            listed = {each["metadata"]["uid"]: each for each in listing["items"]}
            yield from ((uid, None) for uid in known - listed.keys())
            yield from listed.items()
            known = set(listed)

            since = f"resourceVersion={listing['metadata']['resourceVersion']}"
            for event in api.watch(f"{path}{'&' if '?' in path else '?'}{since}"):
                uid = event["object"]["metadata"]["uid"]
                if event["type"] == "DELETED":
                    known.discard(uid)
                    yield uid, None
                else:
                    known.add(uid)
                    yield uid, event["object"]
        except (ApiError, Unreachable) as error:
            print(f"Listing {path} again after: {error}", file=sys.stderr)
            time.sleep(0.5)


def handle_changes(
    api: SandboxApi,
    path: str,
    on_change: Callable[[Manifest], None] = lambda _: None,
    on_gone: Callable[[Manifest], None] = lambda _: None,
) -> None:
    """Calls back from a thread of its own, and again for as long as the API fails the call."""

    def follow() -> None:
        latest: dict[str, Manifest] = {}
        for uid, found in changes(api, path):
            if found:
                latest[uid] = found
                _retry(partial(on_change, found))
            elif uid in latest:
                _retry(partial(on_gone, latest.pop(uid)))

    threading.Thread(target=follow, daemon=True).start()


def _retry(call: Callable[[], None]) -> None:
    while True:
        try:
            return call()
        except (ApiError, Unreachable) as error:
            print(f"A call failed: {error}", file=sys.stderr)
            if isinstance(error, ApiError) and error.status < 429:
                return None  # the same request would be refused again
            time.sleep(0.5)
