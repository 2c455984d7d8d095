"""A pod's status in the kubelet's words, from what is known of its containers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from reconciler.core.objects import Manifest, dig
from reconciler.sandbox.addresses import NODE_ADDRESS, NODES


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def waiting(reason: str, message: str = "") -> Manifest:
    return {"waiting": {"reason": reason, "message": message}}


def terminated(code: int, started_at: str, start_error: str = "") -> Manifest:
    reason = "StartError" if start_error else "Error" if code else "Completed"
    times = {"startedAt": started_at, "finishedAt": now()}
    return {"terminated": {"exitCode": code, "reason": reason, "message": start_error, **times}}


def is_sidecar(init_container: Manifest) -> bool:
    return init_container.get("restartPolicy") == "Always"


@dataclass(frozen=True)
class ContainerReport:
    """Of one container."""

    state: Manifest = field(default_factory=dict)  # empty until its turn comes
    last_state: Manifest = field(default_factory=dict)
    started: bool = False
    ready: bool = False
    restarts: int = 0
    has_started: bool = False  # in this run or an earlier one
    done: bool = False  # it will not run again

    @property
    def succeeded(self) -> bool:
        return self.done and dig(self.state, "terminated", "exitCode") == 0


Reports = Mapping[str, ContainerReport]  # by the container's name


def lets_the_next_start(init_container: Manifest, report: ContainerReport) -> bool:
    return report.has_started if is_sidecar(init_container) else report.succeeded


def addresses(pod: Manifest, address: str) -> Manifest:
    host = NODES.get(pod["spec"]["nodeName"], NODE_ADDRESS)  # added nodes share an address
    return {
        "podIP": address,
        "podIPs": [{"ip": address}],
        "hostIP": host,
        "hostIPs": [{"ip": host}],
    }


def pod_status(pod: Manifest, reports: Reports, before: Manifest, time: str) -> Manifest:
    """A strategic merge patch, so that conditions which others set are left alone."""
    spec = pod["spec"]
    phase = _phase(spec, reports)
    reason = "PodInitializing" if "initContainers" in spec else "ContainerCreating"
    earlier = {each["type"]: each for each in before.get("conditions", [])}

    def condition(name: str, fault: tuple[str, str] | None) -> Manifest:
        holds, (why, message) = str(not fault), fault or (None, None)
        since = (
            earlier[name]["lastTransitionTime"] if dig(earlier, name, "status") == holds else time
        )
        details = {"reason": why, "message": message, "lastTransitionTime": since}
        return {"type": name, "status": holds, **details}

    def statuses(group: str) -> list[Manifest]:
        return [_container(each, reports[each["name"]], reason) for each in spec.get(group, [])]

    unready = _unready(spec, reports, phase)
    return {
        "phase": phase,
        "startTime": before.get("startTime", time),
        "conditions": [
            condition("Initialized", _uninitialized(spec, reports)),
            condition("ContainersReady", unready),
            condition("Ready", unready or _closed_gates(pod)),
        ],
        "initContainerStatuses": statuses("initContainers"),
        "containerStatuses": statuses("containers"),
    }


def _phase(spec: Manifest, reports: Reports) -> str:
    main = [reports[each["name"]] for each in spec["containers"]]
    if all(report.done for report in reports.values()):
        return "Succeeded" if all(report.succeeded for report in main) else "Failed"
    have_run = all(each.last_state or each.state.keys() - {"waiting"} for each in main)
    return "Running" if have_run else "Pending"


def _container(spec: Manifest, report: ContainerReport, reason: str) -> Manifest:
    return {
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "state": report.state or waiting(reason),
        "lastState": report.last_state,
        "started": report.started,
        "ready": report.ready,
        "restartCount": report.restarts,
    }


def _uninitialized(spec: Manifest, reports: Reports) -> tuple[str, str] | None:
    first = spec.get("initContainers", [])
    late = [each for each in first if not lets_the_next_start(each, reports[each["name"]])]
    return _fault("ContainersNotInitialized", "incomplete", late)


def _unready(spec: Manifest, reports: Reports, phase: str) -> tuple[str, str] | None:
    if phase in ("Succeeded", "Failed"):
        return "PodCompleted" if phase == "Succeeded" else "PodFailed", ""
    lasting = [*filter(is_sidecar, spec.get("initContainers", [])), *spec["containers"]]
    unready = [each for each in lasting if not reports[each["name"]].ready]
    return _fault("ContainersNotReady", "unready", unready)


def _fault(reason: str, adjective: str, containers: Sequence[Manifest]) -> tuple[str, str] | None:
    names = " ".join(each["name"] for each in containers)
    return (reason, f"containers with {adjective} status: [{names}]") if containers else None


def _closed_gates(pod: Manifest) -> tuple[str, str] | None:
    conditions = dig(pod, "status", "conditions", default=[])
    met = {each["type"] for each in conditions if each["status"] == "True"}
    for gate in pod["spec"].get("readinessGates", []):
        if gate["conditionType"] not in met:
            return "ReadinessGatesNotReady", f'readiness gate "{gate["conditionType"]}" is not True'
    return None
