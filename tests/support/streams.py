"""Overlapping streams from the example model server, and how each of them ended."""

import http.client
import json
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from reconciler.core.bundled import bundled
from tests.support.project import parse
from tests.support.waiting import eventually

TOKENS_PER_SECOND = 10
_MOST_STREAMS = 2000  # of each caller
_LONGEST = 600  # seconds


def chat_example(project, model="chat-v1", **spec):
    """Files for `project.push`. `spec` replaces fields of the Service, which is named `chat`."""
    folder = bundled("examples-repo") / "chat"
    config, service = (
        parse((folder / name).read_text().replace("chat.test", project.host))
        for name in ("config.yaml", "service.yaml")
    )
    metadata = {"metadata": {"name": "chat", "namespace": project.namespace}}
    return {
        "chat": [
            config | metadata | {"data": config["data"] | {"MODEL": model}},
            service | metadata | {"spec": service["spec"] | spec},
        ]
    }


class Stream(NamedTuple):
    outcome: str  # whole; cut, after an answer of 200; or refused
    detail: str  # the model that answered, or why none did


class Streams:
    """Each caller starts a stream when its last has ended. Leaving the block waits for them all.

    The callers' starts are spread over one stream's length, so some stream is always young.
    """

    patience = 30  # seconds without a byte

    def __init__(self, gateway, host, seconds=30, callers=8):
        self._address, self._host, self._seconds = urlsplit(gateway).netloc, host, seconds
        self._stop, self._ended, self.callers_started = threading.Event(), [], set()
        self.durations = []  # of the whole streams, in seconds
        self._deadline = threading.Timer(_LONGEST, self._stop.set)
        self._threads = [
            threading.Thread(target=self._call, args=(seconds * index / callers,), daemon=True)
            for index in range(callers)
        ]

    def __enter__(self):
        eventually(lambda: self.ask(seconds=0.1).outcome == "whole")
        for thread in (self._deadline, *self._threads):
            thread.start()
        return self

    def start_no_more(self):
        self._stop.set()

    def __exit__(self, *_):
        self.start_no_more()
        self._deadline.cancel()
        for thread in self._threads:
            thread.join()

    def __repr__(self):
        return repr(Counter(" ".join(stream) for stream in list(self._ended)))

    def _details(self, outcome):
        return Counter(each.detail for each in list(self._ended) if each.outcome == outcome)

    @property
    def models(self):
        """How many whole streams each model sent."""
        return self._details("whole")

    @property
    def whole(self):
        return self.models.total()

    @property
    def cut(self):
        return self._details("cut").total()

    @property
    def refused(self):
        return self._details("refused").total()

    def ask(self, seconds):
        """One stream, which is not counted."""
        request = self.request(seconds)
        body = json.dumps(request | {"stream": True})
        headers = {"Host": self._host, "Content-Type": "application/json"}
        with closing(
            http.client.HTTPConnection(self._address, timeout=self.patience)
        ) as connection:
            try:
                connection.request("POST", "/v1/completions", body, headers)
                reply = connection.getresponse()
            except (OSError, http.client.HTTPException) as error:
                return Stream("refused", repr(error))
            if reply.status != 200:
                return Stream("refused", str(reply.status))
            events = _events(reply)
        model = (
            json.loads(events[0]).get("model", events[0]) if events else "before its first token"
        )
        return Stream("whole" if self.is_whole(events, request) else "cut", model)

    def request(self, seconds):
        return {"prompt": "Count", "max_tokens": max(1, round(seconds * TOKENS_PER_SECOND))}

    def is_whole(self, events, request):
        return events[request["max_tokens"] :] == ["[DONE]"]

    def _call(self, delay):
        for _ in range(_MOST_STREAMS):
            if self._stop.wait(delay):
                return
            self.callers_started.add(threading.get_ident())
            began = time.monotonic()
            self._ended.append(stream := self.ask(self._seconds))
            if stream.outcome == "whole":
                self.durations.append(time.monotonic() - began)
            delay = 0 if stream.outcome == "whole" else 0.1


def _events(reply):
    events = []
    with suppress(OSError, http.client.HTTPException):
        for line in reply:
            if line.startswith(b"data: ") and line.endswith(b"\n"):
                events.append(line.removeprefix(b"data: ").strip().decode())
    return events
