"""Rolls out llama.cpp's server under streaming load, and then a revision that cannot start.

It exits with status 1 if a stream was cut or refused, or the budget was broken.
"""

import argparse
import json
import os
import sys
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.model_server.fetch import fetch_model, fetch_server
from benchmarks.model_server.report import Report
from reconciler.core.objects import dig
from reconciler.sandbox.cluster import start_sandbox
from tests.support.project import Project, policy
from tests.support.streams import Streams
from tests.support.waiting import eventually
from tests.support.witness import occupies

REPLICAS = 2
SLOTS = 2  # streams that a pod works on at once
CALLERS = 6  # more than there are slots, so that some are always queued
STREAM_SECONDS = 20  # longer than the two waits of `drain`
GPU = "nvidia.com/gpu"

say = partial(print, file=sys.stderr)


class LlamaStreams(Streams):
    patience = 120  # a queued request gets nothing until its turn

    def request(self, seconds: float) -> dict:
        """The server stops at the first line break after that time, however fast the machine."""
        counting = {"prompt": "1\n2\n3\n4\n", "grammar": 'root ::= ([0-9]{1,4} "\\n")+'}
        return counting | {"ignore_eos": True, "t_max_predict_ms": round(1000 * seconds)}

    def is_whole(self, events: list[str], request: dict) -> bool:
        if len(events) < 2 or events[-1] != "[DONE]":
            return False
        choices = json.loads(events[-2]).get("choices", [])  # an error has none
        return [each["finish_reason"] for each in choices] == ["length"]


def service(project: Project, server: Path, model: Path, alias: str) -> dict:
    # The server has no limit on its rate. This leaves the other cores to the cluster.
    command = ["taskset", "--cpu-list", max(os.sched_getaffinity(0)), server]
    command += ["--model", model, "--alias", alias, "--host", "0.0.0.0", "--port", 8080]
    command += ["--metrics", "--threads", 1, "--parallel", SLOTS, "--ctx-size", 4096 * SLOTS]
    container = {
        "name": "server",
        "image": "python:3.13-slim",  # any will do, as a sandbox's pod sees the machine's files
        "command": list(map(str, command)),
        "readinessProbe": {"httpGet": {"path": "/health", "port": 8080}},
        "resources": {"limits": {GPU: 1}},
    }
    template = {"spec": {"containers": [container]}}
    return project.service(
        alias, "llama", replicas=REPLICAS, routes=[project.route], template=template
    )


def gpus_held(pods: list[dict]) -> int:
    return sum(
        int(dig(container, "resources", "limits", GPU, default=0))
        for pod in filter(occupies, pods)
        if "nodeName" in pod["spec"]
        for container in pod["spec"]["containers"]
    )


def measure(project: Project, server: Path, model: Path, options: argparse.Namespace) -> Report:
    rules = policy(
        strategy=options.strategy,
        drain="5s",
        drainTimeout=options.drain_timeout,
        progressDeadline="30s",
        stages=[{"traffic": 50, "pause": "10s"}],
    )

    def release(alias: str, file: Path, phase: str) -> float:
        """The seconds until it is in that phase, and every other revision's pods have gone."""
        say(f"Pushing {alias}, with the model {file.name}")
        began = time.monotonic()
        commit = project.push(llama=service(project, server, file, alias), policy=rules)
        status = project.reaches("llama", commit=commit, phase=phase)
        eventually(lambda: len(project.pods()) == len(project.ready()) == REPLICAS)
        say(f"{phase}: {status['message']}")
        return time.monotonic() - began

    pods = project.watch_pods()
    project.start()
    release("v1", model, "Healthy")
    with LlamaStreams(project.sandbox.gateway, project.host, STREAM_SECONDS, CALLERS) as streams:
        eventually(lambda: len(streams.callers_started) == CALLERS)
        rollout = release("v2", model, "Healthy")
        drains_by = project.status("llama")["drainsBy"]
        rollback = release("v3", model.with_name("missing.gguf"), "RolledBack")
    say(streams)
    return Report(
        whole=streams.models,
        cut=streams.cut,
        refused=streams.refused,
        median_stream_seconds=median(streams.durations or [0]),
        peak_pods=pods.peak,
        peak_gpus=max(map(gpus_held, pods.states())),
        budget=REPLICAS + (options.strategy == "availability"),
        drains_by=drains_by,
        rollout_seconds=rollout,
        rollback_seconds=rollback,
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/model-server", description=__doc__)
    parser.add_argument(
        "--strategy",
        choices=["availability", "resourceUtil"],
        default="availability",
        help="the policy's strategy: with one spare GPU (the default), or with none",
    )
    parser.add_argument(
        "--drain-timeout",
        default="15m",
        metavar="DURATION",
        help="the policy's drainTimeout; 0s is the control, which cuts streams",
    )
    options = parser.parse_args()
    server, model = fetch_server(say), fetch_model(say)
    with (
        redirect_stdout(sys.stderr),  # the controller's log
        TemporaryDirectory() as folder,
        start_sandbox(say) as sandbox,
        Project(sandbox, "models", Path(folder)) as project,
    ):
        report = measure(project, server, model, options)
    print(report)
    for fault in report.faults:
        print(f"Failed: {fault}")
    return 1 if report.faults else 0


if __name__ == "__main__":
    sys.exit(main())
