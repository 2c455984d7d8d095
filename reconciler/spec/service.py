"""The Service document, as its author wrote it."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from reconciler.core.objects import Manifest, ObjectKey
from reconciler.spec.adoption import AdoptOrFlag
from reconciler.spec.analysis import WithArguments
from reconciler.spec.autoscaling import Autoscaling
from reconciler.spec.exposure import Exposure
from reconciler.spec.hooks import Hooks
from reconciler.spec.load_source import PodMetrics
from reconciler.spec.policy import After
from reconciler.spec.proxy import ProxyOrFlag
from reconciler.spec.restarts import MAX_WATCHED, Watched
from reconciler.spec.scalars import (
    MAX_REPLICAS,
    Host,
    Label,
    Name,
    PortOrName,
    ServiceName,
    Whole,
    one_of,
)
from reconciler.spec.schema import FieldError, Metadata, Model, OurDocument
from reconciler.spec.warm_up import WarmUpSettings
from reconciler.workloads import READABLE

MAX_ROUTES = 32
MAX_ROLES = 8
_MAX_PORT_NAME = 15  # of a container
_ROLE_NAME = re.compile(r"[a-z]([-a-z0-9]{0,18}[a-z0-9])?")
_NOT_WITH_ROLES = {
    "replicas": "since each role has its own; move it there",
    "autoscaling": "whose pods are kept in the ratio of their `replicas`; remove it",
    "proxy": "since it would not stand between one role and another; remove it",
    "adopt": "since only one workload can be taken over; adopt the main one with `template` first",
}

Replicas = Annotated[Whole, Field(ge=0, le=MAX_REPLICAS)]


class Port(Model):
    name: Label | None = None
    port: Annotated[Whole, Field(ge=1, le=65535)]
    target_port: PortOrName | None = None
    protocol: Annotated[str, one_of("TCP", "UDP", "SCTP")] = "TCP"
    app_protocol: str | None = None
    node_port: Annotated[Whole, Field(ge=1, le=65535)] | None = None

    @model_validator(mode="after")
    def _target_can_exist(self) -> Self:
        if len(str(self.target_port)) > _MAX_PORT_NAME:
            message = f"a container's port has a name of at most {_MAX_PORT_NAME} characters"
            raise FieldError(message, "targetPort")
        return self


def check_ports(ports: tuple[Port, ...], *, external: bool = False) -> None:
    for index, port in enumerate(ports):
        earlier = ports[:index]
        if len(ports) > 1 and (not port.name or port.name in [p.name for p in earlier]):
            raise FieldError("needs a name of its own, as there are several", "ports", index)
        if (port.port, port.protocol) in [(p.port, p.protocol) for p in earlier]:
            raise FieldError(f"{port.port} is listed twice", "ports", index, "port")
        if port.node_port and not external:
            message = "needs a Service of type NodePort or LoadBalancer"
            raise FieldError(message, "ports", index, "nodePort")
        taken = [(p.node_port, p.protocol) for p in earlier]
        if port.node_port and (port.node_port, port.protocol) in taken:
            raise FieldError(f"{port.node_port} is listed twice", "ports", index, "nodePort")


class Gateway(Model):
    name: Name
    namespace: Label | None = None
    section_name: Name | None = None


class RouteRef(Model):
    kind: str  # the loader checks it, and all else that depends on the router
    name: Name


class Route(Model):
    """A route that we make from a router's template, or the user's own by `ref`."""

    router: Label | None = None
    kind: Annotated[str, one_of("HTTPRoute", "GRPCRoute")] | None = None
    gateway: Gateway | None = None
    hosts: tuple[Host, ...] = ()
    port: PortOrName | None = None
    ref: RouteRef | None = None
    options: Manifest = {}

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        names_its_router = self.ref and self.ref.kind.lower() == "ingress"
        has_more = self.gateway or self.hosts or self.port or (self.router and not names_its_router)
        if self.ref and has_more:
            message = "names a route of your own; remove router, gateway, hosts and port"
            raise FieldError(message, "ref")
        if self.ref and self.kind:
            raise FieldError(
                "is for a route that we make, and `ref` has its own; remove it", "kind"
            )
        return self

    def port_among(self, ports: tuple[Port, ...]) -> Port | None:
        return next((p for p in ports if self.port in (None, p.name, p.port)), None)


class WorkloadRef(Model):
    api_version: str | None = None
    kind: Annotated[str, one_of(*READABLE)] = "Deployment"
    name: Name

    @model_validator(mode="after")
    def _is_of_that_kind(self) -> Self:
        if self.api_version not in (None, right := READABLE[self.kind].api_version):
            raise FieldError(f"must be {right} for a {self.kind}", "apiVersion")
        return self

    def key(self, namespace: str) -> ObjectKey:
        return READABLE[self.kind].key(namespace, self.name)


class Role(Model):
    """One part of a revision. Once it is resolved, `ports` and `serves` are never None."""

    replicas: Replicas = 1
    template: Manifest
    ports: Annotated[tuple[Port, ...], Field(max_length=100)] | None = None
    serves: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_its_own_template(cls, written: object) -> object:
        if isinstance(written, dict) and "workloadRef" in written:
            advice = "a role runs as a Deployment of ours; write its pod template as `template`"
            raise FieldError(advice, "workloadRef")
        return written

    @model_validator(mode="after")
    def _ports_are_distinct(self) -> Self:
        check_ports(self.ports or ())
        return self


class ServiceBody(WithArguments):
    replicas: Replicas | None = None
    autoscaling: Autoscaling | None = None
    policy: Name = "progressive"
    overrides: Manifest = {}  # fields of the policy, which are checked together with it
    ports: tuple[Port, ...] = Field(default=(), max_length=100)
    routes: tuple[Route, ...] = Field(default=(), max_length=MAX_ROUTES)
    inference_pool: Name | None = None
    service: Exposure = Exposure()
    preview_service: ServiceName | None = None
    other_services: tuple[ServiceName, ...] = Field(default=(), max_length=MAX_ROUTES)
    after: tuple[After, ...] = ()
    hooks: Hooks = Hooks()
    min_ready_seconds: Annotated[Whole, Field(ge=0)] = 0
    requests_in_flight: PodMetrics | None = None
    proxy: ProxyOrFlag = None
    warm_up: WarmUpSettings | None = None
    restart_on: tuple[Watched, ...] = Field(default=(), max_length=MAX_WATCHED)
    adopt: AdoptOrFlag = None
    template: Manifest | None = None
    workload_ref: WorkloadRef | None = None
    roles: dict[str, Role] = Field(default={}, max_length=MAX_ROLES)

    @model_validator(mode="after")
    def _has_one_workload(self) -> Self:
        if [self.template, self.workload_ref, self.roles or None].count(None) != 2:
            raise ValueError("needs exactly one of template, workloadRef and roles")
        return self

    @model_validator(mode="after")
    def _can_have_roles(self) -> Self:
        for name in self.roles:
            if not _ROLE_NAME.fullmatch(name):
                advice = "use up to 20 lower-case letters, digits and dashes, a letter first"
                raise FieldError(f"is no name for a role; {advice}", "roles", name)
        for field, why in _NOT_WITH_ROLES.items() if self.roles else ():
            if getattr(self, field) is not None:
                raise FieldError(f"cannot go with roles, {why}", to_camel(field))
        return self

    @field_validator("overrides")
    @classmethod
    def _null_overrides_nothing(cls, overrides: Manifest) -> Manifest:
        return {name: value for name, value in overrides.items() if value is not None}

    @model_validator(mode="after")
    def _arguments_are_set(self) -> Self:
        for index, each in enumerate(self.args):
            if not each.is_set:
                raise FieldError("needs a value or a valueFrom", "args", index)
        return self

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if self.autoscaling and self.replicas is not None:
            raise FieldError("cannot go with autoscaling; remove it, or make it `min`", "replicas")
        return self

    @model_validator(mode="after")
    def _ports_are_distinct(self) -> Self:
        check_ports(self.ports, external=self.service.is_external)
        return self

    @model_validator(mode="after")
    def _services_have_ports(self) -> Self:
        if not self.ports and (self.preview_service or self.service != Exposure()):
            field = "previewService" if self.preview_service else "service"
            raise FieldError("needs a port: add it to spec.ports", field)
        return self

    @model_validator(mode="after")
    def _other_services_have_one_beside_them(self) -> Self:
        if self.other_services and not self.ports:
            raise FieldError("needs a port: add it to spec.ports", "otherServices")
        return self

    @model_validator(mode="after")
    def _routes_have_ports(self) -> Self:
        for index, route in enumerate(self.routes):
            if not route.port_among(self.ports):
                wanted = f"port {route.port}" if route.port else "a port"
                raise FieldError(f"needs {wanted}: add it to spec.ports", "routes", index, "port")
        return self


class ServiceMetadata(Metadata):
    name: ServiceName


class ServiceDocument(OurDocument):
    metadata: ServiceMetadata
    spec: ServiceBody
