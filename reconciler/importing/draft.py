"""One service, while its documents are put together."""

import re
from dataclasses import dataclass, field

from reconciler.core.labels import API_VERSION
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.importing.fields import Fields
from reconciler.workloads import IN_PLACE, templates_of

_SPEC_ORDER = (
    "workloadRef",
    "adopt",
    "replicas",
    "autoscaling",
    "policy",
    "overrides",
    "minReadySeconds",
    "ports",
    "service",
    "previewService",
    "otherServices",
    "routes",
    "restartOn",
    "template",
)


def service_name(name: str) -> str:
    """A workload's name may have dots, or start with a digit. A service's may not."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())
    return (plain if plain[0].isalpha() else f"app-{plain}")[:63].rstrip("-")


@dataclass(eq=False)
class Draft:
    origin: Fields  # the workload, Rollout or Canary
    name: str
    workload: tuple[str, str] | None = None  # the kind and name of what runs its pods
    scaled: tuple[str, str] | None = None  # and of what an autoscaler points at
    read: Manifest | None = None  # that workload, if it stays a document for `workloadRef`
    labels: Manifest = field(default_factory=dict)
    spec: Manifest = field(default_factory=dict)
    policy: Manifest = field(default_factory=dict)
    stages: list[Manifest] = field(default_factory=list)
    aliases: set[str] = field(default_factory=set)  # Services that routes name in its place
    replaces: list[ObjectKey] = field(default_factory=list)  # workloads, whose names will be gone
    primary: str = ""  # the name of Flagger's copy of the workload
    stable_labels: Manifest = field(default_factory=dict)  # what its controller gave stable pods
    has_router: bool = False  # its controller sent a share of some rules to the new revision
    listed_rules: dict[str, Manifest] = field(default_factory=dict)  # those, by VirtualService
    canary_subset: str = ""
    ingresses: list[str] = field(default_factory=list)  # those that its controller divided
    ingress_router: str = ""  # and ours for them
    alb_action: Manifest = field(default_factory=dict)  # what Argo made its action from
    match: Manifest = field(default_factory=dict)  # a header or a cookie that every stage has
    is_split: bool = False  # some rule follows the stages here
    made: list[Manifest] = field(default_factory=list)  # new documents that go with it
    kept: list[ObjectKey] = field(default_factory=list)  # given ones that go with it
    releases: list[str] = field(default_factory=list)  # commands that make its controller let go
    leftovers: list[str] = field(default_factory=list)  # and then delete what it made

    @property
    def namespace(self) -> str:
        return self.origin.source.key.namespace

    @property
    def pod_labels(self) -> Manifest:
        found: Manifest = dig(self.spec, "template", "metadata", "labels", default={})
        return found

    @property
    def pod_templates(self) -> list[Manifest]:
        return templates_of(self.read) if self.read else [self.spec["template"]]

    @property
    def is_in_place(self) -> bool:
        return self.read is not None and self.read["kind"] in IN_PLACE

    def end_with_an_approval(self) -> None:
        self.stages = self.stages or [{"traffic": 0, "replicas": 1}]
        self.stages[-1]["approval"] = True

    def document(self, api_version: str, kind: str, spec: Manifest, suffix: str = "") -> Manifest:
        metadata = {"name": self.name + suffix, "namespace": self.namespace}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}

    def documents(self) -> list[Manifest]:
        spec, policies = dict(self.spec), []
        if self.read:
            spec.pop("template", None)
            reference = {"kind": self.read["kind"], "name": self.read["metadata"]["name"]}
            spec |= {"workloadRef": reference, "adopt": True}
        elif self.workload == ("Deployment", self.name):
            spec["adopt"] = True
        elif self.workload:
            spec["adopt"] = {"from": dict(zip(("kind", "name"), self.workload, strict=True))}
        if self.stages or "analysis" in self.policy:
            spec["policy"] = f"{self.name}.{self.namespace}"  # policies have no namespace
            body = self.policy | ({"stages": self.stages} if self.stages else {})
            policy = self.document(API_VERSION, "RolloutPolicy", body)
            policies.append(policy | {"metadata": {"name": spec["policy"]}})
        elif self.policy:
            spec["overrides"] = self.policy
        ordered = {name: spec[name] for name in sorted(spec, key=_SPEC_ORDER.index)}
        service = self.document(API_VERSION, "Service", ordered)
        if self.labels:
            service["metadata"]["labels"] = self.labels
        return [service, *policies, *self.made]
