"""DaemonSets. A stage is a set of nodes, whose pods we delete while the template is the new one.

The strategy is always `OnDelete`. Between two steps the template is the stable one again, so that a
node which joins does not get a revision that has yet to pass its gates.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from reconciler.core.objects import Manifest, dig, digest
from reconciler.workloads.base import Faults
from reconciler.workloads.in_place import InPlaceKind, Instance, Node, Target, Update


class DaemonSetKind(InPlaceKind):
    kind, pod_owner, template_file = "DaemonSet", "DaemonSet", "daemonset.yaml"
    runs_on_nodes = True

    def is_updating(self, workload: Manifest) -> bool:
        updated = dig(workload, "status", "updatedNumberScheduled", default=0)
        return bool(updated != self.pod_count(workload))

    def pod_count(self, workload: Manifest) -> int:
        counts = ("currentNumberScheduled", "numberMisscheduled")
        return sum(dig(workload, "status", each, default=0) for each in counts)

    def instances(
        self,
        workload: Manifest,
        size: int,
        pods: Sequence[tuple[Instance, str]],
        nodes: Mapping[str, Node],
        awaited: Collection[str],
    ) -> list[Instance]:
        """Only its status tells how many nodes should have a pod, and not which."""
        # Where a node has two pods, the one that stays counts.
        in_order = sorted(pods, key=lambda each: not each[0].terminating)
        found = {node: pod for pod, node in in_order if node in nodes}
        up = {name for name, node in nodes.items() if node.ready}
        desired = dig(workload, "status", "desiredNumberScheduled", default=0)
        vacant = sorted(up.intersection(awaited) - found.keys())
        found |= dict.fromkeys(vacant[: max(0, desired - len(up & found.keys()))], Instance(""))

        def place(name: str) -> tuple[bool, str]:
            """A cordoned node may soon go. A hash spreads a share over zones and node pools."""
            return nodes[name].cordoned, digest(name)

        listed = [_on_node(found[name], name, nodes[name]) for name in sorted(found, key=place)]
        return [*listed, *[Instance("")] * (desired - len(listed))]

    def update(
        self, workload: Manifest | None, instances: Sequence[Instance], target: Target
    ) -> Update:
        return Update(target.revision, target.size)

    def faults(self, written: Manifest) -> Faults:
        yield from super().faults(written)
        at = ("spec", "updateStrategy", "rollingUpdate", "maxSurge")
        if str(dig(written, *at, default=0)).strip("%") != "0":
            yield at, "a node's pod stops before its next one starts; use maxUnavailable"


def _on_node(pod: Instance, name: str, node: Node) -> Instance:
    is_lost = not node.ready and node.since >= pod.made_at
    return replace(
        pod, name=name, unreachable=not node.ready, lost_its_node=is_lost, labels=node.labels
    )
