"""A dashboard with no loop behind it, which a test feeds with what passes would have told it."""

import asyncio
import threading
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

from reconciler.analysis.run import record, start
from reconciler.controller.events import EventBus, RolloutSnapshot, StatusEvent
from reconciler.controller.services.analyses import analysis_requests
from reconciler.core.objects import ServiceKey
from reconciler.dashboard.live_view import ControllerSummary, LiveView
from reconciler.dashboard.server import served
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.progress import Gate, Phase, Progress, Report
from reconciler.rollout.stages import StagePlan
from reconciler.spec.analysis import Analysis
from reconciler.spec.resolved import analysis_key
from reconciler.status.record import Status
from tests.support.services import V1, V2, service

SHOP = service(stages=[{"traffic": 20, "pause": "1h"}, {"traffic": 50, "approval": True}])
COMMIT = "c0ffee" * 6 + "c0ff"


def event(name, phase="Healthy", *, of=SHOP, stage=0, gate="", message="", pods=None, **more):
    """The service as it stands at `stage`, or at rest. `more` changes its progress."""
    key, stage_plan = ServiceKey(*name.split("/")), StagePlan.for_service(of)
    level = stage_plan.levels[stage if stage else -1]
    report = Report(
        Phase(phase), message or f"{V2} is stable", COMMIT, stage, stage_plan.last, Gate(gate)
    )
    progress = Progress(
        V2,
        COMMIT,
        stable=V1 if stage else V2,
        weights={V2: level.traffic, V1: level.stable_traffic},
        stage=stage,
        reached_at=1.0,
        entered_at=1.0,
        stages_hash=stage_plan.identity,
        report=report,
    )
    counts = dict(zip((V2, V1), pods or (level.new, level.old), strict=True))
    observed = Observed({revision: Pods(n, n, n, n) for revision, n in counts.items()})
    status = Status(
        **vars(report),
        revision=V2,
        stable_revision=progress.stable,
        time="2026-01-02T03:04:05Z",
        images=of.images,
    )
    return StatusEvent(
        key, status, rollout=RolloutSnapshot(of, replace(progress, **more), observed, {}, "")
    )


def measuring(metric):
    """A service whose first stage has an analysis with one metric of this name."""
    plain = service(stages=[{"traffic": 20, "analysis": [{"templateName": "errors"}]}])
    condition = {"successCondition": "result < {{args.limit}}", "interval": "1m", "count": 5}
    metrics = [{"name": metric, "provider": {"web": {"url": "http://hidden.test"}}, **condition}]
    args = [{"name": "limit", "value": "0.5"}]
    analysis = Analysis.model_validate({"name": "errors", "args": args, "metrics": metrics})
    return plain.but(analyses={analysis_key(plain.policy.stages[0].analysis[0]): analysis})


def measured(seen, *measurements):
    """With these in the run of its stage's analysis."""
    ((run_id, request),) = analysis_requests(seen.rollout.service, seen.rollout.progress).items()
    run = start(1)
    for each in measurements:
        run = record(run, request.analysis.metric_names[0], each)
    return replace(seen, rollout=replace(seen.rollout, runs={run_id: run}))


def fetch(url, path="", method="GET", **headers):
    """The status, the headers and the text of a reply."""
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=120)) as connection:
        connection.request(method, f"/{path}", headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read().decode()


class Fed(LiveView):
    def __init__(self, records=None):
        self.bus = EventBus()
        super().__init__(self.bus, records)
        self.bus.listeners.append(self.note)
        self.bus.object_listeners.append(self.note_object)
        self.stands, self._scenes = (
            ControllerSummary(leads=True, cluster="default", commit=COMMIT),
            {},
        )
        self._loop, self._serving = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def standing(self):
        return self.stands or super().standing()

    def rollout(self, key):
        return self._scenes.get(key)

    def tell(self, *events):
        async def passes():
            for each in events:
                self._scenes[each.key] = each.rollout
                self.bus.publish(each)

        self._run(passes())

    def tell_objects(self, *events):
        async def passes():
            for each in events:
                self.bus.publish_object(each)

        self._run(passes())

    def serve(self, address=("127.0.0.1", 0)):
        self.url = self._run(self._serving.enter_async_context(served(self, address)))

    def hang_up(self):
        self._run(self._serving.aclose())

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(120)

    def __enter__(self):
        self._thread.start()
        self.serve()
        return self

    def __exit__(self, *_):
        self.hang_up()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
