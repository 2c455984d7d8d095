"""What the rest of the program asks of a router. Routers are pure: the controller does the I/O.

A service reaches a router in two ways. With `router: NAME`, its routes are rendered from
`templates/routers/NAME.yaml`. With `ref`, the user keeps a route, and we edit its weights.

Every router is a `Router`. Each further ability is a base class of its own, which a router has by
inheriting from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from reconciler.core import ingress
from reconciler.core.header_mirror import Header
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.spec.policy import Stage
from reconciler.spec.resolved import Service
from reconciler.spec.schema import Location
from reconciler.spec.service import Route

H2C = "kubernetes.io/h2c"

Test = Callable[[Manifest], bool]


class RequestMatch(NamedTuple):
    gateway: str
    host: str  # empty for any
    path: str
    conditions: str = ""  # whatever else a request must match

    def __str__(self) -> str:
        return f"{self.host or '*'}{self.path} on {self.gateway}"


class Claim(NamedTuple):
    """Requests that a route asks a gateway for."""

    place: RequestMatch
    listener: str = ""  # empty for all

    def overlaps(self, other: "Claim") -> bool:
        listeners = {self.listener, other.listener} - {""}
        return self.place == other.place and len(listeners) < 2


class RouteStatus(NamedTuple):
    pending: str = ""  # why the router has not confirmed the object; empty too if it never says
    is_reliable: bool = False  # its confirmation is of this generation, so no timer is needed


class Rollout(NamedTuple):
    """What a template is rendered for, beside its route."""

    service: str
    revisions: list[Manifest]  # as templates read them
    stable: str
    candidate: str


class Router(ABC):
    name: str  # as in `router: NAME`
    api_version: str
    kinds: tuple[str, ...]  # of its routes
    supporting_kinds: tuple[str, ...] = ()  # what its template makes beside them
    grpc_protocols: tuple[str, ...] = ()  # the `appProtocol`s that carry gRPC; empty for any
    has_grpc_kind: bool = True  # false if its routes are the same for HTTP and gRPC
    is_slow: bool = False  # it follows a change late, and does not say when

    @cached_property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    def faults(self, route: Route) -> Iterable[tuple[Location, str]]:
        """What is wrong with an entry of a Service's `routes`, and in which of its fields."""
        return ()

    def recognises(self, manifest: Manifest) -> bool:
        """Asked of the objects in its API group, in case it shares that with a later router."""
        return True

    def service_faults(self, service: Service, route: Route) -> Iterable[str]:
        """Why it cannot serve this service. Not asked where a repository has its own template."""
        return ()

    def stage_fault(self, stage: Stage) -> str:
        """Why it cannot route this stage. Not asked where a repository has its own template."""
        return ""

    def template_names(self, route: Manifest, rollout: Rollout) -> Manifest:
        """What its built-in template reads in `route` and is too hard to work out there."""
        return {}

    def claims(self, route: Manifest) -> Iterable[tuple[Claim, list[str]]]:
        """The requests that a route asks for, with the Services that each leads to."""
        return ()

    def status(self, live: Manifest) -> RouteStatus:
        """Asked of every object in the router's API group."""
        observed = str(dig(live, "status", "observedGeneration"))  # some put a hash there
        if observed.isdecimal() and int(observed) < live["metadata"].get("generation", 0):
            return RouteStatus(f"{ObjectKey.of(live)} has not been read by its controller")
        return RouteStatus()


class IngressRouter(Router):
    """Its routes are Ingresses. A `ref` names the router too, and an Ingress of the repository."""

    api_version = "networking.k8s.io/v1"
    kinds = ("Ingress",)

    @abstractmethod
    def with_ingress(self, route: Route, service: Service, own: Manifest) -> Route:
        """The `ref`, with whatever its template needs of `own`. A ValueError says what is wrong."""

    def services_behind(self, route: Manifest, backend: Manifest) -> list[str]:
        return texts([backend.get("name")])

    def claims(self, route: Manifest) -> Iterator[tuple[Claim, list[str]]]:
        if dig(route, "metadata", "annotations", "nginx.ingress.kubernetes.io/canary") == "true":
            return  # it is meant to share another's place
        gateway = f"the IngressClass {dig(route, 'spec', 'ingressClassName', default='by default')}"
        for rule, each in ingress.paths(route):
            host, path = str(rule.get("host", "")), str(each.get("path", "/"))
            exact = "Exact" if each.get("pathType") == "Exact" else ""
            backends = self.services_behind(route, ingress.backend_of(each))
            yield Claim(RequestMatch(gateway, host, path, exact)), backends


class AddsCanaries(Router):
    """The user's route has no weights. It leads to one Service, and its template adds the rest."""

    @abstractmethod
    def backends(self, route: Manifest) -> list[Manifest]:
        """The route's own, to be edited in place. Each has the `name` of a Service."""

    @abstractmethod
    def primary_service(self, service: str) -> str:
        """The Service that its template makes, and that the route names for the service's own."""

    @abstractmethod
    def primary(self, weights: Mapping[str, int], stable: str, candidate: str) -> str:
        """The revision that this Service selects."""


class SplitsRoutes(Router):
    """Its kinds can be named by `ref`. A rule has a list of backends, each with a `weight`."""

    backends_field: str
    lists_idle_revisions: bool = True  # at weight 0; their Services may have no endpoints

    @abstractmethod
    def rules(self, route: Manifest) -> Iterator[tuple[str, Manifest]]:
        """The route's own rules, to be edited in place, each after a position such as `http[0]`."""

    @abstractmethod
    def target(self, backend: Manifest, namespace: str) -> str:
        """The Service that a backend names. Empty if that is not one of `namespace`."""

    @abstractmethod
    def retarget(self, backend: Manifest, name: str, revision: str) -> Manifest:
        """A copy that names another Service: that of `revision`, or with none the service's own."""

    def weight(self, backend: Manifest, backends: list[Manifest]) -> int:
        return weight if isinstance(weight := backend.get("weight"), int) else 1

    @contextmanager
    def editing(self, route: Manifest) -> Iterator[None]:
        """Rules are edited only inside this. One that keeps them as text writes them back here."""
        yield


class MatchesHeaders(SplitsRoutes):
    """In a user's route, it can send the requests with one header to the canary."""

    @abstractmethod
    def http_rules(self, route: Manifest) -> list[Manifest]:
        """The route's own list, to be edited in place."""

    @abstractmethod
    def rule_identity(self, rule: Manifest) -> object:
        """JSON that the API server's defaults leave alone. Its hash is stored in the route."""

    @abstractmethod
    def with_header(self, rules: list[Manifest], wanted: Test, header: Header) -> list[Manifest]:
        """`rules`, unchanged, and among them copies of the wanted ones that ask for the header.

        A copy must take only requests that its original would have taken.
        """

    def header_fault(self, placed: list[Manifest], copied: list[Manifest], name: str) -> str:
        """Why a route may not have the rules `placed`, with copies of the rules `copied`."""
        return ""


class MirrorsRequests(SplitsRoutes):
    """In a user's route, it can send the canary a copy of some requests."""

    @abstractmethod
    def http_rules(self, route: Manifest) -> list[Manifest]: ...

    @abstractmethod
    def add_mirror(self, rule: Manifest, backend: Manifest, percent: int) -> None: ...

    @abstractmethod
    def remove_mirrors(self, rule: Manifest, is_ours: Test) -> None:
        """Undoes `add_mirror`. `is_ours` takes a backend."""


class AdoptsRoutes(Router):
    """A route that is already there can be replaced by the one that its template makes."""

    @abstractmethod
    def losses(self, live: Manifest, desired: Manifest, its_services: set[str]) -> Iterator[str]:
        """What `live` does and `desired` does not. `its_services` select the workload's pods."""


class UsesGateways(Router):
    """Its routes attach to gateways, which answer for each route and have classes with features."""

    attachment_fields: tuple[str, ...]  # those of a route's spec that name gateways and hosts

    @abstractmethod
    def attached_to(self, route: Manifest) -> object:
        """Equal for two routes that ask the same gateways for the same hosts."""

    @abstractmethod
    def refusals(self, route: Manifest) -> dict[object, str]:
        """For each gateway, why it has not accepted the route. Empty if it has."""

    @abstractmethod
    def trial_spec(self, kind: str) -> Manifest:
        """With no backend, and a match that nobody calls."""

    @abstractmethod
    def mirror_features(self, route: Manifest) -> set[str]:
        """What its gateways need for its mirrors."""

    @abstractmethod
    def class_of(self, gateway: Manifest) -> ObjectKey: ...

    @abstractmethod
    def why_unsupported(self, gateway_class: Manifest, features: set[str]) -> str:
        """It follows the class's name in a message. Empty if the class has them all."""


def texts(value: object) -> list[str]:
    """Those items of a list that are text and not empty. A user's route may hold anything."""
    return [x for x in value if x and isinstance(x, str)] if isinstance(value, list) else []
