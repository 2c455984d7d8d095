from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.model_server.__main__ import LlamaStreams
from benchmarks.model_server.report import Report

GOOD = Report(Counter(v1=4, v2=5), 0, 0, 20, 3, 3, 3, "requests", 90, 30)
TOKEN = '{"choices": [{"finish_reason": null}]}'
LAST = '{"choices": [{"finish_reason": "length"}]}'


@pytest.mark.parametrize(
    "change",
    [{"cut": 1}, {"refused": 1}, {"peak_pods": 4}, {"peak_gpus": 4}, {"whole": Counter(v1=9)}],
)
def test_each_broken_promise_fails_the_run(change):
    assert not GOOD.faults
    assert len(replace(GOOD, **change).faults) == 1


@pytest.mark.parametrize(
    "events", [[], [TOKEN], [TOKEN, LAST], [TOKEN, "[DONE]"], [TOKEN, '{"error": {}}', "[DONE]"]]
)
def test_a_stream_is_whole_only_with_its_final_events(events):
    streams = LlamaStreams("http://127.0.0.1", "llama.test")
    assert streams.is_whole([TOKEN, LAST, "[DONE]"], {})
    assert not streams.is_whole(events, {})
