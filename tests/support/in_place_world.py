"""A simulated StatefulSet or DaemonSet, driven by the real decisions and the real kinds.

Kubernetes' two controllers are written here from their documented behaviour. They, the routers and
our view of the pods all lag. Each deletion and each new pod is checked against the promises.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, replace

from reconciler.core import labels
from reconciler.rollout.decide import decide
from reconciler.rollout.in_place.target import target_of
from reconciler.rollout.intent import Intent
from reconciler.rollout.observed import InPlace, Observed, Pods
from reconciler.rollout.simulation import settled
from reconciler.workloads import IN_PLACE
from reconciler.workloads.in_place import Instance, Node, Update
from tests.support.services import V1
from tests.support.world import NEVER, promise, routes_of

FAILING_AFTER = 45
LONGEST_LAG = 10  # from a pod, to our view of it, to a write, to its controller


@dataclass(eq=False)
class Pod:
    revision: str
    ready_at: float
    unready_since: float = 0
    gone_at: float = NEVER
    made_at: float = 1
    drained_at: float | None = None  # once it has been withdrawn


class InPlaceWorld:
    """`pods` are by ordinal or by node."""

    kind = None

    def __init__(self, random, service):
        self.random, self.now = random, 1000.0
        self.intent = Intent(service.but(revision=V1), "c0ffee00")
        self.progress, self.commits, self.known = settled(V1), 0, [V1]
        self.written = self.seen = Update(V1, service.replicas, 0)  # by Kubernetes' controller
        self.nodes, self.broken = {}, set()  # revisions, and nodes on which no pod starts
        self.pods = {name: Pod(V1, 0) for name in self.places()}
        self.routed, self.routed_at = routes_of(self.progress), 0.0
        self.controller_at, self.crashed_at, self.longest_drain = 0.0, -NEVER, 0
        self.permitted = 0  # pods that the stages so far allow the new revision
        self.granted = 0  # and that the stages of an earlier policy did
        self.views, self.reports = deque([self._snapshot()]), []
        self.run()

    # What people and accidents do

    def push(self, **changes):
        self.commits += 1
        service = self.intent.service.but(**changes)
        self.known.append(service.revision)
        if "policy" in changes:
            self.granted = sum(pod.revision == service.revision for pod in self.pods.values())
        self.intent = replace(self.intent, service=service, commit=f"c0ffee{self.commits:02x}")

    def tell(self, **changes):
        self.intent = replace(self.intent, **changes)

    def crash(self, pod, back_in=None):
        """The pod turns unready for a while, or else is evicted."""
        self.crashed_at = self.now
        if back_in is None:
            pod.gone_at = min(pod.gone_at, self.now + self.random.uniform(0, 4))
        elif pod.ready_at <= self.now:
            pod.ready_at, pod.unready_since = self.now + back_in, self.now

    def restart(self, downtime):
        for _ in range(4):
            self._pass_time(downtime / 4)
        self.progress = replace(self.progress, timer=replace(self.progress.timer, read_at=None))
        self.views = deque([self.views[-1]])

    # The controller

    def run(self, until=None, most=6_000):
        for _ in range(most):
            decision = self.tick()
            is_quiet = self.views[0][1] == self.views[-1][1] and self.seen == self.written
            rests = decision.converged and decision.requeue_after != 0 and is_quiet
            rests &= not self.lost_writes
            if until() if until else rests:
                return decision
        raise AssertionError(f"no end: {decision}")

    def tick(self):
        while len(self.views) > 1 and self.views[0][0] < self.now - self.random.uniform(0, 3):
            self.views.popleft()
        seen_at, seen = self.views[0]
        workload, step = self.manifest(), self.progress.replacement
        size, awaited = self.intent.service.replicas, step.instances if step else ()
        instances = self.kind.instances(workload, size, seen, self.nodes, awaited)
        whole = InPlace(tuple(instances), self.kind.is_stateful, True, self.seen == self.written)
        if self.kind.runs_on_nodes:
            self.tell(service=self.intent.service.but(replicas=whole.size))
        unrouted = "" if self.routed == routes_of(self.progress) else "the router lags"
        observed = Observed(_counts(seen), unrouted, in_place=whole)
        decision = decide(self.intent, self.progress, observed, self.now)
        self.is_undisturbed = seen_at > self.crashed_at
        self._record(decision, observed)
        self.lost_writes = self.random.random() < 0.1
        if not (self.progress.suspended or self.lost_writes):
            self._carry_out(workload, whole)
        if decision.requeue_after != 0:
            self._pass_time(self.random.uniform(0.5, 3))
        return decision

    def _record(self, decision, observed):
        after = decision.progress
        promise(sum(after.weights.values()) == 100, "weights add up")
        for name, weight in after.weights.items():
            gains = weight > self.progress.weights.get(name, 0) and observed.in_place.instances
            promise(not gains or observed[name].serving, f"traffic for {name}, with no ready pod")
        if routes_of(after) != routes_of(self.progress):
            self.routed_at = self.now + self.random.uniform(0, 4)
        if after.report != self.progress.report:
            self.reports.append(after.report)
        if (after.revision, after.retries) != (self.progress.revision, self.progress.retries):
            self.permitted = self.granted = 0
        self.progress = after
        self.permitted = max(self.permitted, self._share() + self.granted)

    def _share(self):
        """What the stage allows, and whatever the revision had before its stages began."""
        progress, service = self.progress, self.intent.service
        stages, size = service.policy.stages, service.replicas
        if not (progress.is_staged and 0 < progress.stage <= len(stages)):
            has = sum(pod.revision == progress.revision for pod in self.pods.values())
            return has if progress.stage == 0 else NEVER
        most = 0
        for stage in stages[: progress.stage]:
            chosen = (set(stage.nodes) <= each.labels.items() for each in self.nodes.values())
            share = math.ceil(size * (stage.traffic or 0) / 100)
            share = stage.replicas.rounded_up(size) if stage.replicas else share
            most = most + sum(chosen) if stage.nodes else max(most, share)
        return most

    def _carry_out(self, workload, whole):
        step = self.progress.replacement
        chosen = step.instances if step and step.started else ()
        running = {name: pod for name, pod in self.pods.items() if pod.gone_at == NEVER}
        seen = {each.name: each for each in whole.instances}

        def is_seen(name, pod):
            return any(x.made_at == pod.made_at for x, at in self.views[0][1] if at == name)

        leaving = {
            name: pod
            for name, pod in running.items()
            if name in chosen and name in seen and seen[name].pod and is_seen(name, pod)
        }
        for name, pod in running.items():
            if (name in leaving) != (pod.drained_at is not None):
                was_serving = self._serves(pod)
                wait = self.random.uniform(0, self.longest_drain) * was_serving
                pod.drained_at = self.now + wait if name in leaving else None
                if was_serving and seen[name].ready:
                    self._check_withdrawal(pod)
                self._saw_our_write(name, pod)
        done = ((x, pod) for x, pod in self.pods.items() if (pod.drained_at or NEVER) <= self.now)
        drained = {_uid(name, pod) for name, pod in done if is_seen(name, pod)}
        target = target_of(self.progress, whole, self.intent.service.replicas, drained)
        update = self.kind.update(workload, whole.instances, target)
        if update != self.written:
            self.written, self.controller_at = update, self.now + self.random.uniform(0, 2)
        for name, pod in leaving.items():
            if self.seen == update and name in target.released and not seen[name].surplus:
                self.delete(pod)
                self._saw_our_write(name, pod)

    def _saw_our_write(self, name, pod):
        (fresh,) = (each for each in self._snapshot()[1] if each[0].pod == _uid(name, pod))
        self.views = deque(
            (
                at,
                [
                    fresh if (each[1], each[0].made_at) == (name, pod.made_at) else each
                    for each in view
                ],
            )
            for at, view in self.views
        )

    # The promises

    def _most_down(self):
        service = self.intent.service
        surges = filter(None, [service.policy.surge, service.policy.rollback_surge])
        return max(1, *(each.rounded_down(service.replicas) for each in surges))

    def _check_withdrawal(self, pod):
        # A node whose pod was failing before the rollout is no capacity that we could keep.
        size = self.intent.service.replicas - len(self.progress.exempt)
        serving = Counter(each.revision for each in self.pods.values() if self._serves(each))
        if self.is_undisturbed and size > 1:
            escapes = self.progress.in_emergency and not self.kind.is_stateful
            least = 1 if escapes else max(1, size - self._most_down())
            promise(serving.total() >= least, f"capacity: {serving.total()} ready of {size}")
            is_needed = self.routed.weights.get(pod.revision) and not serving[pod.revision]
            promise(not is_needed, "the last pod of a revision goes while it has traffic")

    def delete(self, pod):
        """By us, or by Kubernetes because of what we wrote."""
        # No controller can undo in time what it has written, or drain a pod that it has not seen.
        is_unseen = self.now - pod.made_at < LONGEST_LAG or self.seen != self.written
        promise(is_unseen or not self._serves(pod), "a pod goes without draining")
        has_requests = pod.drained_at is not None and pod.drained_at > self.now
        promise(is_unseen or not has_requests, "a pod goes while it drains")
        pod.gone_at = self.now + self.random.uniform(1, 5)

    def create(self, name, revision, *, counts=True):
        slow = 8 if self.random.random() < 0.05 else 1
        start = NEVER if {revision, name} & self.broken else self.random.uniform(0.1, 2 * slow)
        self.pods[name] = Pod(revision, self.now + start, self.now, made_at=self.now)
        has = sum(self.pods[x].revision == revision for x in self.places() if x in self.pods)
        counts &= not self.progress.stable_unusable or self.has_a_third_revision()
        if counts and self.progress.is_staged and revision == self.progress.revision:
            promise(has <= self.permitted, f"{has} pods have {revision} before its gates")

    def has_a_third_revision(self):
        """Or else a missing pod can only be of the new one, if the stable one does not start."""
        return bool(self.progress.weights.keys() - {self.progress.stable, self.progress.revision})

    # The cluster

    def _serves(self, pod):
        return pod.gone_at == NEVER and pod.drained_at is None and pod.ready_at <= self.now

    def is_ready(self, pod):
        return pod.gone_at == NEVER and pod.ready_at <= self.now

    def _pass_time(self, seconds):
        self.now += seconds
        if self.now >= self.routed_at:
            self.routed = routes_of(self.progress)
        if self.now >= self.controller_at:
            self.seen = self.written
        self.pods = {x: pod for x, pod in self.pods.items() if not self.has_ended(x, pod)}
        self.control()
        self.views.append(self._snapshot())

    def has_ended(self, name, pod):
        return pod.gone_at <= self.now

    def _snapshot(self):
        return self.now, [
            (
                Instance(
                    "",
                    _uid(name, pod),
                    pod.revision,
                    template_hash=pod.revision,
                    made_at=pod.made_at,  # in place of a uid
                    ready=self.is_ready(pod),
                    withdrawn=pod.drained_at is not None,
                    terminating=pod.gone_at != NEVER,
                    failing=pod.gone_at == NEVER
                    and pod.ready_at > self.now >= pod.unready_since + FAILING_AFTER,
                ),
                name,
            )
            for name, pod in self.pods.items()
        ]

    def manifest(self):
        update = self.written
        strategy = {"type": "RollingUpdate", "rollingUpdate": {"partition": update.partition}}
        return {
            "metadata": {"name": "db", "generation": 2},
            "spec": {
                "replicas": update.replicas,
                "template": {"metadata": {"labels": {labels.REVISION: update.revision}}},
                "updateStrategy": {"type": "OnDelete"} if update.partition is None else strategy,
            },
            "status": {"observedGeneration": 1 + (self.seen == update), **self.status()},
        }


def _uid(name, pod):
    """A StatefulSet's pods are known by their names."""
    return name if name.startswith("db-") else f"{name}-{pod.made_at}"


def _counts(seen):
    found = {}
    for pod, _ in seen:
        pods = found.get(pod.revision, Pods())
        live = not (pod.terminating or pod.withdrawn)
        found[pod.revision] = Pods(
            pods.wanted + live,
            pods.live + live,
            pods.ready + (live and pod.ready),
            pods.listed + (live and pod.ready),
            pods.terminating + pod.terminating,
            draining=pods.draining + (pod.withdrawn and not pod.terminating),
        )
    return found


class StatefulSetWorld(InPlaceWorld):
    kind = IN_PLACE["StatefulSet"]

    def __init__(self, random, service, *, parallel=False):
        self.current, self.parallel = V1, parallel
        super().__init__(random, service)

    def places(self):
        return [f"db-{index}" for index in range(self.seen.replicas)]

    def status(self):
        return {"currentRevision": self.current, "updateRevision": self.seen.revision}

    def control(self):
        """In order: make missing pods, remove surplus ones, and then replace one that is old."""
        revision, _, partition = self.seen.revision, self.seen.replicas, self.seen.partition
        places = self.places()
        for index, name in enumerate(places):
            if name not in self.pods:
                is_below = partition is not None and index < partition
                # Under OnDelete, a pod that is evicted in the middle of a step gets its template.
                is_our_doing = partition is not None or self.now > self.crashed_at + 60
                is_our_doing &= self.seen == self.written
                self.create(name, self.current if is_below else revision, counts=is_our_doing)
            if not (self.parallel or self.is_ready(self.pods[name])):
                return
        for name in sorted(self.pods.keys() - places, key=lambda x: -int(x[3:])):
            if self.pods[name].gone_at == NEVER:
                self.delete(self.pods[name])
            if not self.parallel:
                return
        if partition is None:
            return
        for name in reversed(places[partition:]):
            pod = self.pods[name]
            if pod.revision != revision and pod.gone_at == NEVER:
                self.delete(pod)
            if not self.is_ready(pod):
                return
        if all(self.pods[x].revision == revision and self.is_ready(self.pods[x]) for x in places):
            self.current = revision


class DaemonSetWorld(InPlaceWorld):
    kind = IN_PLACE["DaemonSet"]

    def places(self):
        if not self.nodes and not hasattr(self, "joined"):
            self.joined = 0
            for _ in range(self.intent.service.replicas):
                self.join()
        return [name for name, node in self.nodes.items() if node.ready]

    def join(self):
        self.crashed_at, self.joined = getattr(self, "now", 0), self.joined + 1
        self.nodes[f"node-{self.joined}"] = Node({"canary": str(self.joined % 3 == 1).lower()})

    def change_node(self, name, **changes):
        self.crashed_at = self.now
        since = {"since": self.now} if "ready" in changes else {}
        self.nodes[name] = replace(self.nodes[name], **changes, **since)
        if name in self.pods and "ready" in changes:
            pod = self.pods[name]
            is_well = changes["ready"] and pod.revision not in self.broken
            pod.ready_at, pod.unready_since = self.now + 1 if is_well else NEVER, self.now

    def leave(self, name):
        self.change_node(name, ready=False)
        del self.nodes[name]
        if name in self.pods:  # the garbage collector takes its time
            self.pods[name].gone_at = self.now + 20

    def has_ended(self, name, pod):
        return pod.gone_at <= self.now and self.nodes.get(name, Node()).ready

    def status(self):
        return {"desiredNumberScheduled": len(self.places())}

    def control(self):
        step = self.progress.replacement
        for name in self.places():
            if name not in self.pods:
                # A node that joins in the middle of a step gets that step's template.
                is_by_accident = self.now <= self.crashed_at + 60 and step
                is_late = self.seen != self.written
                self.create(name, self.seen.revision, counts=not (is_by_accident or is_late))
                self.permitted += bool(is_by_accident or is_late)
