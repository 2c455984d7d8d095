"""The AWS Load Balancer Controller's Ingress, whose weights are in a forward action.

An action is JSON in an annotation, and a path names it as if it were a Service with the port
`use-annotation`. Here each forward action is a rule. A rule's copy for a header is a further action
with a condition, and a further path before each of the original's.

The controller never says when the load balancer has followed, so it counts as a slow router.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.core import ingress, regex
from reconciler.core.header_mirror import Header, header_fields
from reconciler.core.objects import Manifest, ObjectKey, dig, digest, mappings
from reconciler.routers.base import IngressRouter, MatchesHeaders, Rollout, Test, texts
from reconciler.spec.policy import Stage
from reconciler.spec.resolved import Service
from reconciler.spec.service import Route

PREFIX = "alb.ingress.kubernetes.io/"
ACTION, TARGET_TYPE = f"{PREFIX}actions.", f"{PREFIX}target-type"
BY_ANNOTATION = "use-annotation"
_CONDITIONS, _TRANSFORMS = f"{PREFIX}conditions.", f"{PREFIX}transforms."
_OPEN = "rules being edited"  # a key of the route, only inside `editing`
# AWS's limits
_MAX_GROUPS, _MAX_NAME, _MAX_VALUE = 5, 40, 128


class Alb(MatchesHeaders, IngressRouter):
    name = "alb"
    backends_field = "targetGroups"
    is_slow = True

    def recognises(self, manifest: Manifest) -> bool:
        return any(str(name).startswith(PREFIX) for name in ingress.annotations(manifest))

    def service_faults(self, service: Service, route: Route) -> Iterator[str]:
        on_service, written = service.exposure.annotations, route.options.get("annotations") or {}
        if not isinstance(written, dict):
            yield "options.annotations must be a mapping"
        elif (written | on_service).get(TARGET_TYPE, "ip") != "ip":
            yield f"a revision's Service has no node port, so {TARGET_TYPE} must be ip"
        if guards := [name for name in on_service if name.startswith(f"{PREFIX}auth-")]:
            ignored = f"a Service's {guards[0]} is ignored once an action has two target groups"
            yield f"{ignored}; move it to the Ingress"

    def stage_fault(self, stage: Stage) -> str:
        variants = len(stage.experiment.templates) if stage.experiment else 0
        if (groups := 2 + stage.baseline + variants) > _MAX_GROUPS:
            return f"needs {groups} target groups, and an ALB's action may have {_MAX_GROUPS}"
        if not (header := stage.match):
            return ""
        if len(header[0]) > _MAX_NAME or header[0].lower() == "host":
            return f"an ALB matches no Host header, and no name of over {_MAX_NAME} characters"
        if (length := len(_test(header_fields(header))[1])) > _MAX_VALUE:
            return f"its match comes to {length} characters, and an ALB's may have {_MAX_VALUE}"
        return ""

    def services_behind(self, route: Manifest, backend: Manifest) -> list[str]:
        name = backend.get("name")
        rules = (x for x in self.http_rules(route) if _is_action(backend) and x["name"] == name)
        groups = (group for rule in rules for group in mappings(rule["targetGroups"]))
        return texts([each.get("serviceName") for each in groups]) or texts([name])

    def template_names(self, route: Manifest, rollout: Rollout) -> Manifest:
        def action(backends: list[Manifest]) -> str:
            return forward_action(
                [target_group(x["name"], x["port"], x["weight"]) for x in backends]
            )

        names = {"action": action([*route["backends"], *route["idle"]][:_MAX_GROUPS])}
        if not (header := route["header"]):
            return names
        own = {"action": action([header["backend"] | {"weight": 100}])}
        return names | {"header": header | own | {"conditions": _text([_condition(header)])}}

    # The user's own Ingress

    def with_ingress(self, route: Route, service: Service, own: Manifest) -> Route:
        key = ObjectKey.of(own)
        if (ingress.annotations(own) | service.exposure.annotations).get(TARGET_TYPE) != "ip":
            raise ValueError(f"a revision's Service has no node port; give {key} {TARGET_TYPE}: ip")
        if any(x.get("name") == service.name and not _is_action(x) for x in ingress.backends(own)):
            advice = f"name a forward action instead, with the port {BY_ANNOTATION}"
            raise ValueError(f"{key} has a plain backend {service.name}, with no weights; {advice}")
        stages = service.policy.stages
        more = (x.baseline + len(x.experiment.templates if x.experiment else ()) for x in stages)
        added = 1 + max(more, default=0)
        for rule in self.http_rules(own):
            names = [each.get("serviceName") for each in mappings(rule["targetGroups"])]
            if (groups := len(names) + added * names.count(service.name)) > _MAX_GROUPS:
                limit = f"{groups} target groups in a rollout, and may have {_MAX_GROUPS}"
                raise ValueError(f"the action {rule['name']} of {key} would need {limit}")
        return route

    @contextmanager
    def editing(self, route: Manifest) -> Iterator[None]:
        before = self.http_rules(route)
        route[_OPEN] = self.http_rules(route)
        yield
        rules = route.pop(_OPEN)
        kept = {rule["name"] for rule in rules if "original" not in rule}
        for name in {rule["name"] for rule in before} - kept:
            _remove_action(route, name)
        for rule in reversed(rules):  # an original comes after its copy, and must be there first
            _write_action(route, rule)

    def http_rules(self, route: Manifest) -> list[Manifest]:
        if _OPEN in route:
            return mappings(route[_OPEN])
        annotations = ingress.annotations(route)
        on_paths = [ingress.backend_of(path) for _, path in ingress.paths(route)]
        return [
            {
                "name": name,
                "targetGroups": groups,
                "conditions": mappings(_parsed(annotations.get(_CONDITIONS + name))),
                "has_path": any(_is_action(x) and x.get("name") == name for x in on_paths),
            }
            for key in sorted(x for x in texts(list(annotations)) if x.startswith(ACTION))
            if (groups := mappings(dig(_parsed(annotations[key]), "forwardConfig", "targetGroups")))
            for name in [key.removeprefix(ACTION)]
        ]

    def rules(self, route: Manifest) -> Iterator[tuple[str, Manifest]]:
        return ((rule["name"], rule) for rule in self.http_rules(route))

    def target(self, backend: Manifest, namespace: str) -> str:
        return str(backend.get("serviceName") or "")

    def retarget(self, backend: Manifest, name: str, revision: str) -> Manifest:
        return backend | {"serviceName": name}

    def rule_identity(self, rule: Manifest) -> object:
        return rule["name"]

    def with_header(self, rules: list[Manifest], wanted: Test, header: Header) -> list[Manifest]:
        placed = []
        for rule in rules:
            if wanted(rule) and rule["has_path"]:  # the default backend takes no conditions
                conditions = [*rule["conditions"], _condition(header_fields(header))]
                name = f"match-{digest([rule['name'], [each['name'] for each in rules]])[:10]}"
                placed.append(
                    rule | {"name": name, "original": rule["name"], "conditions": conditions}
                )
            placed.append(rule)
        return placed


def target_group(service: str, port: object, weight: int) -> Manifest:
    return {"serviceName": service, "servicePort": str(port), "weight": weight}


def forward_action(groups: list[Manifest], stickiness: Manifest | None = None) -> str:
    sticky = {"targetGroupStickinessConfig": stickiness} if stickiness else {}
    return _text({"type": "forward", "forwardConfig": {"targetGroups": groups} | sticky})


def _is_action(backend: Manifest) -> bool:
    return bool(dig(backend, "port", "name") == BY_ANNOTATION)


def _test(header: Manifest) -> tuple[str, str]:
    """In a plain value, * and ? would be wildcards."""
    if header["value"] and not set("*?") & set(header["value"]):
        return "values", header["value"]
    return "regexValues", header["regex"] or regex.whole(regex.literal(header["value"]))


def _condition(header: Manifest) -> Manifest:
    field, text = _test(header)
    config = {"httpHeaderName": header["name"], field: [text]}
    return {"field": "http-header", "httpHeaderConfig": config}


def _write_action(route: Manifest, rule: Manifest) -> None:
    annotations, name = ingress.annotations(route), rule["name"]
    action = _parsed(annotations[ACTION + str(rule.get("original", name))])
    assert isinstance(action, dict)
    if "original" in rule or action["forwardConfig"]["targetGroups"] != rule["targetGroups"]:
        action["forwardConfig"]["targetGroups"] = rule["targetGroups"]
        annotations[ACTION + name] = _text(action)
    if "original" in rule:
        annotations[_CONDITIONS + name] = _text(rule["conditions"])
        if transforms := annotations.get(_TRANSFORMS + rule["original"]):
            annotations[_TRANSFORMS + name] = transforms
        backend = {"service": {"name": name, "port": {"name": BY_ANNOTATION}}}
        # Of two paths that are alike, the first becomes the load balancer's earlier rule.
        for paths, path in _paths_to(route, rule["original"]):
            paths.insert(paths.index(path), path | {"backend": backend})


def _remove_action(route: Manifest, name: str) -> None:
    for prefix in (ACTION, _CONDITIONS, _TRANSFORMS):
        ingress.annotations(route).pop(prefix + name, None)
    for paths, path in _paths_to(route, name):
        paths.remove(path)


def _paths_to(route: Manifest, action: str) -> list[tuple[list[Manifest], Manifest]]:
    """Each after the list that it is in."""
    return [
        (rule["http"]["paths"], path)
        for rule, path in ingress.paths(route)
        if _is_action(backend := ingress.backend_of(path)) and backend.get("name") == action
    ]


def _parsed(text: object) -> object:
    try:
        return json.loads(str(text))
    except (ValueError, RecursionError):
        return None


def _text(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
