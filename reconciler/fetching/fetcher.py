"""Answers a load from the cache, and fetches what that lacks.

Each download has a thread of its own. A command waits for it. The controller does not: it is told
that the source is pending, holds what depends on it, and loads the same commit again when
`changes` has gone up. A failure is remembered, and tried again with a backoff for as long as a
load still asks for the source.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.core.errors import BadInput, Fetch, Unreachable
from reconciler.core.files import File
from reconciler.fetching.archives import MAX_ARCHIVE_BYTES, TOO_LARGE, unpack
from reconciler.fetching.bases import fetch_base
from reconciler.fetching.cache import FetchCache
from reconciler.fetching.charts import pull_chart
from reconciler.fetching.sources import ChartSource, Download, Fetched, Source, Unfetched
from reconciler.git.remote import Remote

TIMEOUT = 60.0
FIRST_RETRY, LAST_RETRY = 1.0, 60.0
_AT_ONCE = 2  # from one host, so that a slow host takes nothing from the others


@dataclass(frozen=True)
class _Failure:
    answer: Unfetched
    backoff: float
    at: float

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.at + self.backoff


class Fetcher:
    def __init__(
        self,
        own: Remote | None = None,
        folder: Path | None = None,
        seconds: float = TIMEOUT,
        *,
        waits: bool = True,
    ) -> None:
        """`own` is the repository that is being loaded, whose Git credentials we have."""
        self._own, self._seconds, self._waits = own, seconds, waits
        self._cache = FetchCache(folder or _usual_folder())
        self._lock = threading.RLock()
        self._running: dict[Source, threading.Thread] = {}
        self._failures: dict[Source, _Failure] = {}
        self._wanted: set[Source] = set()
        self._turns = defaultdict[str, threading.Semaphore](lambda: threading.Semaphore(_AT_ONCE))
        self._silent_hosts: set[str] = set()
        self.changes = 0  # how often the answer for a source has changed
        self.on_change: Callable[[], object] = lambda: None  # called in the download's thread

    def get(self, source: Source) -> Fetched | Unfetched:
        fetch = self._fetch_now if self._waits else self._fetch_later
        if download := self._cache.get(source) or fetch(source):
            archive = File(download.digest, len(download.archive), lambda: download.archive)
            return Fetched(download.digest, archive, unpack(download.archive))
        failure = self._failures.get(source)
        return failure.answer if failure else Unfetched(source, Fetch.PENDING)

    def retry(self) -> None:
        """Starts the downloads whose backoff is over."""
        with self._lock:
            for source, failure in self._failures.items():
                if source in self._wanted and failure.is_due:
                    self._start(source)

    def forget_wanted(self) -> None:
        """Before a load, which asks again for what it still lacks."""
        with self._lock:
            self._failures = {x: each for x, each in self._failures.items() if x in self._wanted}
            self._wanted.clear()

    def _fetch_later(self, source: Source) -> Download | None:
        with self._lock:  # a download may have ended since the first look
            self._wanted.add(source)
            download, failure = self._cache.get(source), self._failures.get(source)
            if not download and (not failure or failure.is_due):
                self._start(source)
            return download

    def _fetch_now(self, source: Source) -> Download | None:
        if source not in self._failures and source.host not in self._silent_hosts:
            started = time.monotonic()
            self._start(source).join(self._seconds)
            if download := self._cache.get(source):
                return download
            if time.monotonic() - started >= self._seconds:
                self._silent_hosts.add(source.host)  # so that ten charts do not take ten timeouts
        if source not in self._failures:
            cause = f"timed out after {self._seconds:g}s"
            self._note(source, Unfetched(source, Fetch.UNREACHABLE, cause))
        return None

    def _start(self, source: Source) -> threading.Thread:
        with self._lock:
            if source not in self._running:
                work = (source, self._turns[source.host])
                self._running[source] = threading.Thread(target=self._work, args=work, daemon=True)
                self._running[source].start()
            return self._running[source]

    def _work(self, source: Source, turn: threading.Semaphore) -> None:
        failure = None
        try:
            with turn:
                self._cache.put(source, self._download(source))
        except BadInput as error:
            failure = Unfetched(source, Fetch.REFUSED, str(error))
        except (Unreachable, OSError) as error:
            failure = Unfetched(source, Fetch.UNREACHABLE, str(error))
        except Exception as error:  # or it would be pending for ever; its text may hold a login
            failure = Unfetched(source, Fetch.UNREACHABLE, f"unexpected {type(error).__name__}")
        with self._lock:
            self._note(source, failure)
            del self._running[source]
        with suppress(RuntimeError):  # the listener's event loop has ended
            self.on_change()

    def _download(self, source: Source) -> Download:
        source = replace(source, digest=source.digest or self._cache.digest_of(source))
        if isinstance(source, ChartSource):
            download = pull_chart(source, self._seconds, self._own.ca_file if self._own else None)
        else:
            download = fetch_base(source, self._seconds, self._own)
        if len(download.archive) > MAX_ARCHIVE_BYTES:
            raise BadInput(TOO_LARGE)
        unpack(download.archive)  # so that the cache holds nothing that a load cannot read
        return download

    def _note(self, source: Source, answer: Unfetched | None) -> None:
        last = self._failures.get(source)
        if answer:
            backoff = min(2 * last.backoff, LAST_RETRY) if last else FIRST_RETRY
            self._failures[source] = _Failure(answer, backoff, time.monotonic())
        else:
            self._failures.pop(source, None)
        if not (last and last.answer == answer):
            self.changes += 1


def _usual_folder() -> Path:
    if folder := os.environ.get("RECONCILER_CACHE"):
        return Path(folder, "fetched")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(home, "reconciler", "fetched")
