"""ingress-nginx: a primary Ingress, and during a rollout a canary Ingress for the same paths.

The primary always names one Service of ours, whose selector moves to the new revision at promotion.
Naming each revision's Service instead would reload nginx, whose old workers answer 503 once their
backend is gone. A change of endpoints or of a canary's weight needs no reload. The canary keeps all
traffic while the selector moves, so it does not matter which of the two nginx hears of first.

It reports nothing, so a change is given time to take effect.
"""

import re
from collections.abc import Iterator, Mapping

from reconciler.core import ingress, labels, regex
from reconciler.core.header_mirror import header_fields
from reconciler.core.names import suffixed
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.routers.base import AddsCanaries, IngressRouter, Rollout
from reconciler.spec.policy import Stage
from reconciler.spec.resolved import Service
from reconciler.spec.service import Route

PREFIX = "nginx.ingress.kubernetes.io/"
_SUFFIX = "nginx"  # of the primary's Service
_CLASS = "kubernetes.io/ingress.class"
# Its validation of annotations refuses any other characters.
_IN_A_VALUE = re.compile(r"[-._~\w/:]+")
_IN_A_PATTERN = re.compile(r"[-._~\w/:^$\[\](){}*+?|&=\\]+")


class IngressNginx(AddsCanaries, IngressRouter):
    name = "ingress-nginx"

    def service_faults(self, service: Service, route: Route) -> Iterator[str]:
        written = route.options.get("annotations") or {}
        if not isinstance(written, dict):
            yield "options.annotations must be a mapping"
        elif ours := [name for name in written if str(name).startswith(f"{PREFIX}canary")]:
            yield f"{ours[0]} belongs on the canary Ingress, which we make; remove it"
        elif str(written.get(f"{PREFIX}service-upstream")).lower() == "true":
            yield "with service-upstream, requests would miss the Service's policies; remove it"

    def stage_fault(self, stage: Stage) -> str:
        templates = stage.experiment.templates if stage.experiment else ()
        if stage.baseline or any(each.weight for each in templates):
            third = "a baseline" if stage.baseline else "an experiment's weight"
            return f"ingress-nginx has one canary for each path, so it has no room for {third}"
        pattern = stage.match and _spelt(header_fields(stage.match))["regex"]
        for part in regex.tokens(pattern or ""):
            if not _IN_A_PATTERN.fullmatch(part):
                return f"ingress-nginx refuses the characters of {part}; write that in another way"
        return ""

    def services_behind(self, route: Manifest, backend: Manifest) -> list[str]:
        """A primary's Service stands for the service's own."""
        names = super().services_behind(route, backend)
        return sorted({*names, *(name.removesuffix(f"-{_SUFFIX}") for name in names)})

    # The user's own Ingress

    def with_ingress(self, route: Route, service: Service, own: Manifest) -> Route:
        """The canary is made from Git's copy, of which it needs the service's paths."""
        key, annotations = ObjectKey.of(own), ingress.annotations(own)
        if labels.STABLE_RULES in annotations:
            raise ValueError(
                f"a canary takes its share of every path, so {key} has no stable rules"
            )
        paths = [
            {"host": rule.get("host"), "path": path.get("path"), "pathType": path.get("pathType")}
            | {"port": backend.get("port")}
            for rule, path in ingress.paths(own)
            if (backend := ingress.backend_of(path)).get("name") == service.name
        ]
        # Beside rules, a canary's default backend matches nothing, and nginx then drops it whole.
        default = {} if dig(own, "spec", "rules") else ingress.default_backend(own)
        if not (paths or default.get("name") == service.name):
            raise ValueError(f"no path of {key} names {service.name}; add one")
        options = {
            "ingressClassName": dig(own, "spec", "ingressClassName"),
            "tls": dig(own, "spec", "tls"),
            "annotations": _shared(annotations),
            "own": {"name": key.name, "paths": paths, "defaultPort": default.get("port")},
        }
        return route.model_copy(update={"options": options})

    def backends(self, route: Manifest) -> list[Manifest]:
        return ingress.backends(route)

    def primary_service(self, service: str) -> str:
        return suffixed(service, _SUFFIX)

    def primary(self, weights: Mapping[str, int], stable: str, candidate: str) -> str:
        """It has traffic, and so pods: without them nginx fails the canary's requests too."""
        serving = (name for name, weight in weights.items() if weight)
        return min(serving, key=lambda x: (x != stable, x == candidate, -weights[x], x), default="")

    # The template

    def template_names(self, route: Manifest, rollout: Rollout) -> Manifest:
        named = {each["hash"]: each for each in (*route["idle"], *route["backends"])}
        weights = {name: each["weight"] for name, each in named.items()}
        primary = self.primary(weights, rollout.stable, rollout.candidate)
        revision = next(each for each in rollout.revisions if each["hash"] == primary)
        number = named[primary]["port"]
        name = next((x.get("name") for x in revision["ports"] if x["port"] == number), None)
        canary, weight = _canary(weights, primary, rollout)
        if header := route["header"]:
            canary = header["backend"]["hash"]
            weight = _share(weights, canary, primary)
        shared = _shared(route["options"].get("annotations") or {})
        return {
            "primary": revision
            | {"name": self.primary_service(rollout.service)}
            | {"port": {"name": name} if name else {"number": number}},
            "canary": canary and named[canary] | {"weight": weight, "annotations": shared},
            "header": header and _spelt(header),
            "own": canary and route["ref"] and _leading_to(named[canary], route["options"]["own"]),
        }


def _canary(weights: Mapping[str, int], primary: str, rollout: Rollout) -> tuple[str, int]:
    """It stays while there are two revisions, so that each move is a change to wait out."""
    others = [name for name in weights if name != primary]
    if not others:
        return "", 0
    canary = max(others, key=lambda name: (weights[name], name == rollout.candidate, name))
    if not weights[canary] and primary != rollout.stable:
        canary = primary
    return canary, _share(weights, canary, primary)


def _share(weights: Mapping[str, int], canary: str, primary: str) -> int:
    """A third revision's traffic is divided between these two, in proportion to their own."""
    return round(100 * weights[canary] / sum(weights[name] for name in {canary, primary}))


def _leading_to(canary: Manifest, own: Manifest) -> Manifest:
    """The service's part of the user's Ingress, with the canary's Service in its place."""

    def backend(port: Manifest) -> Manifest:
        return {"service": {"name": canary["name"], "port": port}}

    def rule(found: Manifest) -> Manifest:
        path = {name: found[name] for name in ("path", "pathType") if found[name]}
        host = {"host": found["host"]} if found["host"] else {}
        return host | {"http": {"paths": [path | {"backend": backend(found["port"])}]}}

    return {
        "name": own["name"],
        "rules": list(map(rule, own["paths"])) or None,
        "defaultBackend": own["defaultPort"] and backend(own["defaultPort"]),
    }


def _shared(annotations: Manifest) -> Manifest:
    """Not those of other controllers, which would order a second certificate, say."""
    return {k: v for k, v in annotations.items() if str(k).startswith(PREFIX) or k == _CLASS}


def _spelt(header: Manifest) -> Manifest:
    """The same test, with a character that an annotation may not have written by its number."""
    if _IN_A_VALUE.fullmatch(header["value"] or ""):
        return header

    def by_number(found: re.Match[str]) -> str:
        character = found[0][-1]
        return found[0] if _IN_A_PATTERN.fullmatch(character) else f"\\x{ord(character):02x}"

    parts = regex.tokens(header["regex"] or regex.whole(regex.literal(header["value"])))
    spelt = (x if x[0] in "{(" else re.sub(r"\\?.", by_number, x) for x in parts)
    return header | {"value": None, "regex": "".join(spelt)}
