"""One reconcile's part in draining a service's pods. See docs/concepts/draining.md.

The rollout only says how many pods each revision should have. Here that becomes: which pods are
withdrawn from their Services, what they are waited for, and when their workload may shrink.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.controller.pods.scraper import Scraper, ScrapeTarget
from reconciler.core import labels
from reconciler.core.names import is_variant, part_name
from reconciler.core.objects import Manifest, dig, digest
from reconciler.core.ownership import part_of, revision_of, role_of
from reconciler.core.text import counted
from reconciler.draining import marks
from reconciler.draining.activity import NO_METER, Meter, error_rate
from reconciler.draining.groups import admissions
from reconciler.draining.metrics import RequestCounts
from reconciler.draining.plan import DrainPlan, DrainPod, plan, plan_replacement
from reconciler.draining.pod_info import PROXY_PAGE
from reconciler.draining.record import DrainRecord
from reconciler.draining.waiting import Drained, Draining, DrainLimits, Leaving, drain
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.render.entrance import selects_ours
from reconciler.render.layout import Layout
from reconciler.render.revision import Revision
from reconciler.render.roles import by_role, parts
from reconciler.rollout.budget import Budget
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import format_duration
from reconciler.workloads import is_workload

_POLL, _SLOW_POLL = 0.25, 2.0
_LABELS_SPREAD_IN = 1.0  # seconds; a selector that asked for the label sooner could drop pods
_WORTH_A_COMMIT_AFTER = 5.0  # seconds past the routers' time
_MOST_TRIES = 5  # to read a pod that does not answer, before it is taken to report nothing
_MOST_SAMPLED = 4  # pods of a revision, for its error rate


@dataclass(slots=True)
class DrainMemory:
    """Kept from one reconcile of a service to the next."""

    unlisted_since: dict[str, float] = field(default_factory=dict)  # withdrawn pods, by name
    meter_tries: dict[str, int] = field(default_factory=dict)  # that timed out, by revision
    variants_left_at: float | None = None  # when the routers stopped calling an experiment
    undrainable: str = ""  # why the last try to withdraw a pod was refused
    skips_drain: bool = False  # until the pods that this was about have been given up


class Drains:
    def __init__(
        self,
        scraper: Scraper,
        memory: DrainMemory,
        service: Service,
        revisions: Mapping[str, Revision],
        live: list[Manifest],
        record: DrainRecord,
        router_delay: float,
        now: float,
    ) -> None:
        self._scraper, self._memory, self._service, self._now = scraper, memory, service, now
        self.record = record
        # From here on a role counts as a revision of its own, under its `part_name`.
        self._revisions = {
            part_name(name, role): own
            for name, revision in revisions.items()
            for role, own in by_role(revision).items()
        }
        self._entrances = {k: part_name(k, role_of(x.template)) for k, x in revisions.items()}
        self._routers = max(service.policy.drain, router_delay)
        self._pods = {pod["metadata"]["name"]: pod for pod in pods_in(live)}
        self._variants = [name for name, x in self._pods.items() if is_variant(revision_of(x))]
        self._replicas = {part_of(x): x["spec"].get("replicas", 0) for x in live if is_workload(x)}
        services = {x["metadata"]["name"]: x["spec"]["selector"] for x in live if selects_ours(x)}
        # The revisions whose pods get no traffic without the label. None stands for all.
        self._asked = {x.get(labels.REVISION) for x in services.values() if labels.SERVING in x}
        slices = [x for x in live if x["kind"] == "EndpointSlice" and x["service"] in services]
        listed = {uid for each in slices for uid in each["ready"]}
        self._with_slices = {uid for each in slices if each["ours"] for uid in each["ready"]}
        memory.unlisted_since = {
            name: memory.unlisted_since.get(name, now)
            for name, pod in self._pods.items()
            if "withdrawn_at" in pod["summary"] and pod["metadata"]["uid"] not in listed
        }
        self._plans: dict[str, DrainPlan] = {}
        self._waits: dict[str, Draining] = {}
        self._leaving_variants: dict[str, Drained | Draining] = {}
        self._is_reading = False

    # Before the decision

    @property
    def is_draining(self) -> bool:
        return is_draining(list(self._pods.values()), self._now)

    async def discover_request_metrics(self, *, converged: bool) -> None:
        """Early, so that a pod that is too busy to answer later is not taken to report nothing."""
        source = self._service.requests_in_flight
        identity = digest(source.model_dump(mode="json")) if source else ""
        tries = self._memory.meter_tries
        if identity == self.record.source and converged and not tries:
            return  # or an upgrade would read a pod of every service
        known = self.record.meters if identity == self.record.source else {}
        meters = {name: meter for name, meter in known.items() if name in self._revisions}
        for name, revision in self._revisions.items():
            pod = next(self._serving(name), None)
            if pod and revision.ports and name not in meters:
                subject = self._subject(name)
                reading = await self._scraper.read_once(self._service.key, pod, subject)
                tries[name] = tries.get(name, 0) + 1
                if not reading and tries[name] < _MOST_TRIES:
                    continue
                meters[name] = Meter.of(reading or RequestCounts())
        for name in tries.keys() - (self._revisions.keys() - meters.keys()):
            del tries[name]
        self.record = replace(self.record, meters=meters, source=identity)

    def error_rate(self, revision: str) -> float | None:
        key, readers = self._service.key, self._scraper
        activities = (readers.activity(key, name) for name in self._sampled(revision))
        return error_rate([each for each in activities if each])

    def awaits_variants(self, *, is_ending: bool, is_routed: bool) -> bool:
        """Only routes lead to an experiment's pods, so they need not be withdrawn."""
        memory, policy = self._memory, self._service.policy
        if not is_ending:
            memory.variants_left_at = None
        elif is_routed:
            memory.variants_left_at = memory.variants_left_at or self._now
        if (left_at := memory.variants_left_at) is None:
            return False
        limits = DrainLimits(policy.drain, policy.drain_timeout)
        for name in (each for each in self._variants if not is_terminating(self._pods[each])):
            outcome: Drained | Draining = Draining("its requests are being counted")
            if activity := self._scraper.activity(self._service.key, name):
                pod = Leaving(activity, self._pods[name]["summary"]["ready"], left_at, left_at)
                outcome = drain(pod, limits, self._now)
            self._leaving_variants[name] = outcome
        return any(isinstance(each, Draining) for each in self._leaving_variants.values())

    # After it

    def suspend(self) -> None:
        self._scraper.follow(self._service.key, {})

    def plan(self, layout: Layout, sampled: frozenset[str]) -> Layout:
        """Returns the layout with the pods that stay until they have drained. The pods of the
        revisions in `sampled` are read for their error rates."""
        service, memory = self._service, self._memory
        may_stop = service.replicas and not Budget.of(service.policy, service.replicas).least_ready
        # Where no pod would be left to serve, a drain would only make the outage longer.
        stops_all = may_stop and not any(layout.replicas.values())
        sizes = {part.name: part for part in parts(service, layout)}
        wanted_of = {**layout.replicas, **{name: part.wanted for name, part in sizes.items()}}
        shrinking = {x for x, count in self._replicas.items() if wanted_of.get(x, 0) < count}
        memory.skips_drain &= bool(shrinking)
        for name, part in sizes.items():
            is_skipped = stops_all or (memory.skips_drain and name in shrinking)
            if part.pods.ports and not (is_variant(name) or is_skipped):
                wanted = part.wanted
                replicas, limits = self._replicas.get(name, wanted), self._limits(name)
                members = list(self._members(name))
                self._plans[name] = plan(members, replicas, wanted, limits, self._now)
        self._follow(sampled)
        kept = {name: x.replicas - wanted_of[name] for name, x in self._plans.items()}
        return replace(layout, draining={name: count for name, count in kept.items() if count > 0})

    def plan_in_place(self, leaving: Collection[str], sampled: frozenset[str]) -> frozenset[str]:
        """Returns those of the pods `leaving` that have drained."""
        memory = self._memory
        memory.skips_drain &= bool(leaving)
        is_skipped = memory.skips_drain or (self._service.replicas == 1 and len(self._pods) == 1)
        for name, revision in self._revisions.items():
            if revision.ports and not (is_skipped and leaving):
                members, limits = list(self._members(name)), self._limits(name)
                self._plans[name] = plan_replacement(members, leaving, limits, self._now)
        self._follow(sampled)
        return frozenset(leaving) - self._waits.keys()

    def _follow(self, sampled: frozenset[str]) -> None:
        """Notes what each pod is waited for, and has those read whose requests matter."""
        to_read = {x for name in sampled for x in self._sampled(name)[:_MOST_SAMPLED]}
        cut_off: dict[str, int] = {}
        for found in self._plans.values():
            to_read.update(found.to_read)
            self._waits |= found.waits
            cut_off |= found.cut_off
        for name, outcome in self._leaving_variants.items():
            to_read.add(name)
            if isinstance(outcome, Draining):
                self._waits[name] = outcome
            elif outcome.cut_off:
                cut_off[name] = outcome.cut_off
        for name, requests, is_overdue in self._draining_themselves():
            to_read.add(name)
            if requests:
                self._waits[name] = Draining("it has requests in flight", requests)
            if requests and is_overdue:
                cut_off[name] = requests
        self.record = self.record.counting(cut_off, self._pods)
        subjects = {name: self._subject(part_of(self._pods[name])) for name in to_read}
        self._scraper.follow(self._service.key, subjects)
        self._is_reading = bool(to_read)

    def edits(self) -> Iterator[tuple[str, marks.Edit]]:
        """Each pod that is to be changed, and how."""
        plans = self._plans.values()
        withdraw = [name for each in plans for name in each.withdraw]
        will_ask = withdraw or any("withdrawn_at" in x["summary"] for x in self._pods.values())
        groups = {name for name, pod in self._pods.items() if "group" in pod["summary"]}
        for name, pod in self._pods.items():
            is_asked = will_ask or groups or self._asked & {None, revision_of(pod)}
            is_exempt = is_terminating(pod) or name in withdraw or name in self._variants
            if is_asked and not (pod["summary"]["labelled"] or is_exempt or name in groups):
                yield name, marks.in_service
        for name in (name for each in plans for name in each.restore):
            yield name, marks.held_back if name in groups else marks.in_service
        yield from admissions(self._pods, {name for each in plans for name in each.to_read})
        yield from ((name, marks.withdrawn) for name in withdraw)
        yield from ((name, marks.drained) for each in plans for name in each.mark_drained)

    @property
    def requeue_after(self) -> float | None:
        """A reader wakes the service when the last request ends."""
        if not self._is_reading:
            return _SLOW_POLL if self._memory.meter_tries else None
        is_long = self._waits and all(each.requests for each in self._waits.values())
        return _SLOW_POLL if is_long else _POLL

    @property
    def detail(self) -> str:
        if not self._waits:
            return ""
        name, wait = max(self._waits.items(), key=lambda each: each[1].requests)
        requests = sum(each.requests for each in self._waits.values())
        if requests and wait.is_readable:
            where = name if len(self._waits) == 1 else counted(len(self._waits), "pod")
            return f"waiting for {counted(requests, 'request')} in flight on {where}"
        return f"{name} is draining, as {wait.reason}"

    def notes(self, *, is_moving: bool) -> Iterator[str]:
        """For Git, so they must not change with every request."""
        lasting = self._now - self._routers - _WORTH_A_COMMIT_AFTER
        summaries = (self._pods[name]["summary"] for name, x in self._waits.items() if x.requests)
        left_at = self._memory.variants_left_at or self._now
        began = (x.get("withdrawn_at") or x.get("deleted_at", left_at) for x in summaries)
        if is_moving and any(time <= lasting for time in began):
            timeout = format_duration(self._service.policy.drain_timeout)
            yield f"draining: waiting for requests in flight to end, for at most {timeout}"
        if self.record.cut_off:
            yield f"the drain cut off {counted(self.record.cut_off, 'request')}"
        if refusal := self._memory.undrainable:
            yield f"pods are deleted without draining: {refusal}"

    def method(self, revision: str) -> str:
        """What keeps the requests of a revision whole when one of its pods goes."""
        revision = self._entrances.get(revision, revision)
        if self._has_proxy(revision):
            return "proxy"
        if (meter := self.record.meters.get(revision)) is None:
            return ""
        return "requests" if meter.metric and self._service.policy.drain_timeout else "timer"

    # Its pods

    def _sampled(self, revision: str) -> list[str]:
        """Those whose answers are the revision's."""
        return list(self._serving(self._entrances.get(revision, revision)))

    def _serving(self, revision: str) -> Iterator[str]:
        for name, pod in sorted(self._pods.items()):
            is_leaving = is_terminating(pod) or "withdrawn_at" in pod["summary"]
            if part_of(pod) == revision and pod["summary"]["ready"] and not is_leaving:
                yield name

    def _members(self, revision: str) -> Iterator[DrainPod]:
        for name, pod in self._pods.items():
            if part_of(pod) == revision and not is_terminating(pod):
                summary = pod["summary"]
                yield DrainPod(
                    name,
                    summary["ready"],
                    summary["node"],
                    has_slice=pod["metadata"]["uid"] in self._with_slices,
                    withdrawn_at=summary.get("withdrawn_at"),
                    unlisted_at=self._memory.unlisted_since.get(name),
                    drained_at=summary.get("drained_at"),
                    activity=self._scraper.activity(self._service.key, name),
                    ordinal=dig(summary, "group", "ordinal"),
                )

    def _draining_themselves(self) -> Iterator[tuple[str, int, bool]]:
        """Behind a proxy: each terminating pod, its requests, and whether its time is up."""
        longest = self._service.policy.lingers_for + self._service.policy.drain_timeout
        for name, pod in self._pods.items():
            if is_terminating(pod) and self._has_proxy(part_of(pod)):
                activity = self._scraper.activity(self._service.key, name)
                left = pod["summary"]["deleted_at"] + longest - self._now
                requests = activity.in_flight if activity and not activity.problem else 0
                yield name, requests, left <= _SLOW_POLL

    def _has_proxy(self, revision: str) -> bool:
        known = self._revisions.get(revision)
        return bool(known and PROXY_PAGE.port_in(known.template))

    def _limits(self, revision: str) -> DrainLimits:
        """A proxy moves kept connections only once its pod is deleted, and then waits by itself."""
        timeout = 0 if self._has_proxy(revision) else self._service.policy.drain_timeout
        return DrainLimits(self._routers, timeout)

    def _subject(self, revision: str) -> ScrapeTarget:
        service, known = self._service, self._revisions.get(revision)
        return ScrapeTarget(
            known.ports if known else service.ports,
            service.requests_in_flight,
            service.policy.drain,
            self.record.meters.get(revision, NO_METER),
        )


def is_draining(live: list[Manifest], now: float) -> bool:
    times = (pod["summary"].get("withdrawn_at") for pod in pods_in(live))
    return any(time is not None and now - time >= _LABELS_SPREAD_IN for time in times)
