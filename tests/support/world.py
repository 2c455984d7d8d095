"""A simulated cluster that checks each decision against the promises, with arithmetic of its own.

Controllers, routers and the controller's view of the pods all lag, each by its own random delay.
"""

import math
from collections import Counter, deque, namedtuple
from dataclasses import dataclass, replace

from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.core.names import is_baseline, is_variant
from reconciler.rollout.checks import checks
from reconciler.rollout.decide import decide
from reconciler.rollout.intent import Intent
from reconciler.rollout.observed import HookJob, Observed, Pods
from reconciler.rollout.simulation import settled
from reconciler.rollout.sizing import size_in_use
from reconciler.rollout.starts import Start
from reconciler.spec.experiment import ExperimentStep
from tests.support.services import V1

NEVER = math.inf


class BrokenPromise(AssertionError):
    pass


def promise(holds, what):
    if not holds:
        raise BrokenPromise(what)


Routes = namedtuple("Routes", ["weights", "canary"])


def routes_of(progress):
    return Routes(progress.routed_weights, progress.header_mirror.canary)


@dataclass(eq=False)
class Pod:
    revision: str
    ready_at: float
    gone_at: float = NEVER
    made_at: float = 1
    drained_at: float | None = None  # once it has been withdrawn
    allowed_until: float = 0  # by its startup probe


class World:
    def __init__(self, random, service, lag=1.0):
        self.random, self.lag, self.now = random, lag, 1000.0
        self.intent = Intent(service.but(revision=V1), "c0ffee00")
        self.progress = settled(V1)
        self.wanted = {V1: service.replicas}
        self.pods = [Pod(V1, 0) for _ in range(service.replicas)]
        self.broken = set()  # revisions whose new pods never turn ready
        self.loads = {}  # by revision, the seconds that its pods take to start
        self.allowance = 0  # of their startup probe
        self.room = NEVER  # pods beyond this cannot be scheduled
        self.others = ()  # other services' use of spare room
        self.footprints = {}
        self.routed = routes_of(self.progress)  # what the routers really do
        self.routed_at = self.controller_at = 0.0
        self.crashed_at = -NEVER
        self.loses_writes = False
        self.longest_drain = 0  # with none, surplus pods are simply deleted
        self.error_rates = {}
        self.unreachable = set()  # revisions whose endpoint picker is down
        self.named = None  # the revisions that a slow router knows of
        self.views = deque([self._snapshot()])
        self.reports, self.weights = [], [self.progress.weights]
        self.jobs, self.ran = {}, []  # hooks' Jobs, and the name of each hook that was let run
        self.commits, self.chosen = 0, None
        self.run()

    # What people and accidents do

    def push(self, **changes):
        self.commits += 1
        service = self.intent.service.but(**changes)
        self.intent = replace(self.intent, service=service, commit=f"c0ffee{self.commits:02x}")

    def autoscale(self, size):
        """From now on the size changes with no commit."""
        self.chosen = size

    def tell(self, **changes):
        self.intent = replace(self.intent, **changes)

    def crash(self, pod, back_in=None):
        """The pod turns unready for a while, or else vanishes."""
        self.crashed_at = self.now
        if back_in is None:
            self.pods.remove(pod)
        elif pod.ready_at <= self.now:
            pod.ready_at = self.now + back_in

    def restart(self, downtime):
        self._pass_time(downtime)
        timer = replace(self.progress.timer, read_at=None)
        self.progress = replace(self.progress, timer=timer)
        self.views = deque([self.views[-1]])

    # The controller

    def run(self, until=None, most=20_000):
        """Goes on until the controller is at rest, or until a condition holds."""
        for _ in range(most):
            decision = self.tick()
            if until() if until else (decision.converged and self._is_quiet(decision)):
                return decision
        raise AssertionError(f"no end: {decision}")

    def tick(self):
        if self.chosen is not None:
            size = size_in_use(self.chosen, self.intent, self.progress, self.now)
            self.tell(service=self.intent.service.but(replicas=size))
        while len(self.views) > 1 and self.views[0][0] < self.now - self._delay(3):
            self.views.popleft()
        seen_at, seen = self.views[0]
        revisions = {
            name: replace(
                seen.get(name, Pods()),
                wanted=wanted,
                error_rate=self.error_rates.get(name),
                unreachable=name in self.unreachable,
            )
            for name, wanted in self.wanted.items()
        }
        unrouted = "" if self.routed == routes_of(self.progress) else "the router lags"
        observed = Observed(revisions, unrouted, idle=self.chosen == 0, jobs=dict(self.jobs))
        observed = replace(
            observed, named=self.named, others=self.others, footprints=self.footprints
        )
        observed = self._observe(observed)
        intent = replace(self.intent, verdicts={**self._experiments(), **self.intent.verdicts})
        decision = decide(intent, self.progress, observed, self.now)
        # A crash that the controller cannot have seen through is not its doing.
        self._check(decision, observed, undisturbed=seen_at > max(self.crashed_at, -1))
        self.carry_out(decision)
        if not (decision.scale or decision.requeue_after == 0):
            self._pass_time(self.random.uniform(0.5, 3))
        return decision

    def _observe(self, observed):
        return observed

    def carry_out(self, decision):
        if routes_of(decision.progress) != routes_of(self.progress):
            self.routed_at = self.now + self._delay(4)
        if decision.progress.weights != self.progress.weights:
            self.weights.append(decision.progress.weights)
        if decision.progress.report != self.progress.report:
            self.reports.append((decision.progress.report, decision.progress.traffic))
        self.progress = decision.progress
        if not (self.loses_writes and self.progress.hooks and self.random.random() < 0.3):
            self._write_hooks()
        if decision.scale and not (self.loses_writes and self.random.random() < 0.1):
            self.wanted[decision.scale.revision] = decision.scale.replicas
            self.controller_at = max(self.controller_at, self.now + self._delay(2))
            if self.longest_drain:
                self._withdraw_or_restore(decision.scale)

    def _withdraw_or_restore(self, scale):
        """These are the controller's own writes to pods, so it sees them at once."""
        own = [x for x in self.pods if x.revision == scale.revision and x.gone_at == NEVER]
        own.sort(key=lambda pod: (pod.drained_at is not None, -self._worth(pod)))
        for index, pod in enumerate(own):
            if index < scale.replicas:
                pod.drained_at = None
            elif pod.drained_at is None:
                pod.drained_at = self.now + self.random.uniform(0, self.longest_drain)
        self.views = deque([self._snapshot()])

    def _write_hooks(self):
        for name, run in self.progress.hooks.items():
            if run.state == "prepared":
                self.jobs.setdefault(run.job, HookJob("suspended"))
            elif run.state == "started" and self.jobs.get(run.job) == HookJob("suspended"):
                self.jobs[run.job] = HookJob("running")
                self.ran.append(name)

    def end_hook(self, state):
        (name,) = (name for name, job in self.jobs.items() if job.state == "running")
        self.jobs[name] = HookJob(state)

    def _is_quiet(self, decision):
        fresh = self.views[0][1] == self.views[-1][1]
        return fresh and not decision.scale and decision.requeue_after != 0

    # The cluster

    def _experiments(self):
        """Each starts, runs and succeeds."""
        course = [
            AnalysisResult.PENDING,
            AnalysisResult.RUNNING,
            AnalysisResult.RUNNING,
            AnalysisResult.SUCCESSFUL,
        ]
        return {
            check: Verdict(course[min(3, int(self.now - check.since) // 3)])
            for check in checks(self.intent.service, self.progress)
            if isinstance(check.ref, ExperimentStep)
        }

    def _delay(self, most):
        return self.random.uniform(0, most * self.lag)

    def _pass_time(self, seconds):
        self.now += seconds
        if self.now >= self.routed_at:
            self.routed = routes_of(self.progress)
        for pod in self.pods:
            if pod.drained_at is not None and pod.drained_at <= self.now:
                pod.drained_at, pod.gone_at = None, self.now + 1 + self._delay(5)
                self.views.clear()  # the controller's own write
        self.pods = [pod for pod in self.pods if pod.gone_at > self.now]
        if self.now >= self.controller_at:
            for name, wanted in self.wanted.items():
                self._scale(name, wanted)
        placed = sum(pod.ready_at is not None for pod in self.pods)
        for pod in self.pods:
            if pod.ready_at is None and placed < self.room:
                placed += 1
                slow = 8 if self.random.random() < 0.05 else 1
                start = NEVER if self._is_broken(pod.revision) else self._delay(2 * slow)
                start += self.loads.get(self._code_of(pod.revision), 0)
                pod.ready_at = self.now + start + 0.1
                pod.allowed_until = self.now + self.allowance
        self.views.append(self._snapshot())

    def _scale(self, name, wanted):
        own = (pod for pod in self.pods if pod.revision == name and pod.gone_at == NEVER)
        live = [pod for pod in own if pod.drained_at is None]
        self.pods += [Pod(name, None, made_at=self.now) for _ in range(wanted - len(live))]
        if len(live) > wanted:
            for pod in sorted(live, key=self._worth)[: len(live) - wanted]:
                pod.gone_at = self.now + 1 + self._delay(5)

    def _worth(self, pod):
        """A ReplicaSet removes pods without a node first, and then unready ones."""
        return (pod.ready_at is not None) + self._is_ready(pod)

    def _is_broken(self, revision):
        return self._code_of(revision) in self.broken

    def _code_of(self, revision):
        return self.progress.stable if is_baseline(revision) else revision

    def _starts(self, revision):
        own = (x for x in self.pods if x.revision == revision and x.gone_at == NEVER)
        starting = (x for x in own if self.now < min(x.allowed_until, x.ready_at or 0))
        return tuple(Start("app", self.allowance) for _ in starting) if self.allowance else ()

    def _is_ready(self, pod):
        is_leaving = pod.gone_at != NEVER or pod.drained_at is not None
        return not is_leaving and pod.ready_at is not None and pod.ready_at <= self.now

    def _snapshot(self):
        live, ready, listed, ending, unplaced, draining, newest = (Counter() for _ in range(7))
        for pod in self.pods:
            if pod.gone_at != NEVER:
                ending[pod.revision] += 1
                continue
            if pod.drained_at is not None:
                draining[pod.revision] += 1
                continue
            live[pod.revision] += 1
            if pod.ready_at is None:
                unplaced[pod.revision] += 1
            elif pod.ready_at <= self.now:
                ready[pod.revision] += 1
                newest[pod.revision] = max(newest[pod.revision], pod.made_at)
                listed[pod.revision] += pod.ready_at <= self.now - 0.5 * self.lag
        return self.now, {
            name: Pods(
                0, live[name], ready[name], listed[name], ending[name],
                unschedulable=bool(unplaced[name]),
                trouble="Unschedulable" if unplaced[name] else "",
                draining=draining[name], newest=newest[name], unplaced=unplaced[name],
                starts=self._starts(name),
            )
            for name in live + ending + draining
        }  # fmt: skip

    def ready(self, revision):
        return sum(self._is_ready(pod) for pod in self.pods if pod.revision == revision)

    # The promises

    def _check(self, decision, observed, undisturbed):
        after, scale = decision.progress, decision.scale
        promise(sum(after.weights.values()) == 100, "weights add up")
        if after.selected != self.progress.selected:
            promise(not (after.selected and self.progress.selected), "the selector never flips")
        promise(after.selected == "" or after.weights == {after.selected: 100}, "selector")
        self._check_header_mirror(after, observed)
        if not (scale or after.weights != self.progress.weights):
            return
        truth = self._snapshot()[1]
        # The controller answers for the truth, or after a crash for what it had seen.
        pods = {
            name: replace(truth.get(name, Pods()), wanted=wanted) if undisturbed else observed[name]
            for name, wanted in self.wanted.items()
        }
        ready = Counter({name: self._ready_within(x, x.wanted) for name, x in pods.items()})
        escapes = after.in_emergency or self.progress.in_emergency or self.error_rates
        self._check_traffic(after.weights, ready, observed, escapes)
        if scale and scale.replicas > self.wanted.get(scale.revision, 0):
            self._check_budget(decision, pods)
        elif scale:
            seen = observed[scale.revision]
            kept = self._ready_within(pods[scale.revision], scale.replicas)
            is_seen = self._ready_within(seen, scale.replicas) < seen.ready
            if is_seen and kept < ready[scale.revision]:
                self._check_removal(scale, kept, ready, escapes, observed)

    def _ready_within(self, pods, size):
        """How many are ready once the workload has that size."""
        return min(pods.ready, size)

    def _check_header_mirror(self, after, observed):
        if after.header_mirror.canary and after.header_mirror != self.progress.header_mirror:
            promise(observed[after.header_mirror.canary].serving, "a canary has no ready pod")
        experiment = after.experiment
        held = experiment.weights if experiment and experiment.state != "ended" else ()
        for name in (*self.routed.weights, *after.routed_weights):
            promise(not is_variant(name) or name in held, "an experiment's pods go while routed")

    def _step(self, back):
        service = self.intent.service
        surge = service.policy.surge
        if back and service.policy.rollback_surge:
            surge = service.policy.rollback_surge
        return max(1, int(surge.number * service.replicas / 100 if surge.percent else surge.number))

    def _check_budget(self, decision, pods):
        service, scale = self.intent.service, decision.scale
        back = decision.progress.report.phase in ("RollingBack", "RolledBack")
        surge = self._step(back) if service.policy.strategy == "availability" else 0
        before = pods.get(scale.revision, Pods())
        left_draining = max(0, before.draining - (scale.replicas - before.wanted))
        if before.draining - left_draining == scale.replicas - before.wanted:
            return  # it only takes pods back
        grown = replace(before, wanted=scale.replicas, draining=left_draining)
        counts = {
            name: max(each.wanted, each.live) + each.draining + each.terminating
            for name, each in {**pods, scale.revision: grown}.items()
        }
        promise(sum(counts.values()) <= service.replicas + surge, f"budget: {counts}")
        if service.policy.strategy == "recreate":
            promise(sum(counts.values()) == counts[scale.revision], "never two revisions")

    def _check_traffic(self, weights, ready, observed, escapes):
        size, strategy = self.intent.service.replicas, self.intent.service.policy.strategy
        donors = (x for x, weight in self.progress.weights.items() if weights.get(x, 0) < weight)
        would_fail = escapes or any(not observed[name].serving for name in donors)
        for name, weight in weights.items():
            if weight > self.progress.weights.get(name, 0) and size:
                promise(ready[name], f"traffic for {name}, which has no ready pod")
                if strategy == "availability" and not would_fail:
                    promise(weight < 100 * ready[name] / size + 1, f"{weight}% on {ready[name]}")

    def _check_removal(self, scale, kept, ready, escapes, observed):
        size, strategy = self.intent.service.replicas, self.intent.service.policy.strategy
        if strategy == "recreate" or not size or (strategy == "resourceUtil" and size == 1):
            return
        lent = 0 if strategy == "availability" else max(self._step(False), self._step(True))
        left = ready.total() - ready[scale.revision] + kept
        promise(left >= max(1, 0 if escapes else size - lent), f"capacity: {left} ready of {size}")
        promise(kept or scale.revision != self.routed.canary, "a canary loses its pods")
        if weight := self.routed.weights.get(scale.revision, 0):
            promise(kept, f"the last pod goes while the router sends it {weight}%")
            if strategy == "availability":
                promise(weight < 100 * kept / size + 1, "shrunk ahead of the router")
