"""Models of the two Ingress controllers, written from their docs and their source."""

import json
import re
from fractions import Fraction

from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.render.layout import Layout
from reconciler.render.manifests import freeze
from reconciler.spec.policy import Stage
from tests.support.documents import document

OLD, NEW, THIRD = "ccccccccc1", "aaaaaaaaa2", "bbbbbbbbb3"  # the stable one sorts last
NGINX, ALB = "nginx.ingress.kubernetes.io/", "alb.ingress.kubernetes.io/"


def layout(service, weights, **match):
    header = Stage.model_validate({"replicas": 1} | match).match
    routing = HeaderMirrorRouting(NEW, header) if header else HeaderMirrorRouting()
    serving = {name: weight for name, weight in weights.items() if weight}
    revisions = dict.fromkeys(weights, freeze(service))
    return Layout(revisions, {}, serving, "", OLD, routing, candidate=NEW)


def own_ingress(paths, annotations=None, **spec):
    """`paths` has a backend's name and port for each."""
    listed = [
        {"path": path, "pathType": "Prefix", "backend": {"service": {"name": name, "port": port}}}
        for path, (name, port) in paths.items()
    ]
    spec["rules"] = [{"host": "shop.test", "http": {"paths": listed}}]
    made = document("networking.k8s.io/v1", "Ingress", "web", spec=spec)
    made["metadata"]["annotations"] = annotations or {}
    return made


def backends_at(ingress, path):
    paths = (each for rule in ingress["spec"]["rules"] for each in rule["http"]["paths"])
    return [each["backend"]["service"] for each in paths if each["path"] == path]


def nginx_shares(objects, path="/", headers=None):
    """In percent, by revision."""
    selectors = {x["metadata"]["name"]: x["spec"].get("selector") for x in objects}
    sides = {}
    for each in (x for x in objects if x["kind"] == "Ingress"):
        marks = {
            k.removeprefix(NGINX): v for k, v in each["metadata"].get("annotations", {}).items()
        }
        for backend in backends_at(each, path):
            assert "canary" not in marks or "true" not in sides, "a path has one canary"
            sides[marks.get("canary")] = backend["name"], marks
    (primary, _), (canary, marks) = sides[None], sides.get("true", (None, {}))
    assert primary != canary, "nginx may then lose the path"
    value, pattern = (marks.get(f"canary-by-header-{x}", "") for x in ("value", "pattern"))
    assert re.fullmatch(r"[-._~a-zA-Z0-9/:]*", value)
    assert re.fullmatch(r"[-._~a-zA-Z0-9/:^$\[\](){}*+?|&=\\]*", pattern)
    weight = int(marks.get("canary-weight", 0))
    sent = (headers or {}).get(marks.get("canary-by-header"))
    if sent and (sent == value if value else re.search(pattern, sent)):
        weight = 100
    shares = {}
    for name, share in ((primary, 100 - weight), (canary, weight)):
        if share:
            revision = selectors[name]["reconciler.dev/revision"]
            shares[revision] = shares.get(revision, 0) + share
    return shares


def alb_shares(ingress, path="/", headers=None):
    """In percent, by Service. The first rule whose conditions hold takes the request."""
    marks = ingress["metadata"]["annotations"]

    def holds(condition):
        config = condition["httpHeaderConfig"]
        sent = (headers or {}).get(config["httpHeaderName"], "")
        globs = [
            re.escape(x).replace(r"\*", ".*").replace(r"\?", ".") for x in config.get("values", [])
        ]
        return any(re.fullmatch(each, sent, re.IGNORECASE) for each in globs) or any(
            re.search(each, sent) for each in config.get("regexValues", [])
        )

    for backend in backends_at(ingress, path):
        if backend["port"] != {"name": "use-annotation"}:
            return {backend["name"]: 100}
        if all(map(holds, json.loads(marks.get(f"{ALB}conditions.{backend['name']}", "[]")))):
            action = json.loads(marks[f"{ALB}actions.{backend['name']}"])
            groups = action["forwardConfig"]["targetGroups"]
            assert action["type"] == "forward" and len(groups) <= 5
            assert all(each["servicePort"] and 0 <= each["weight"] <= 999 for each in groups)
            total = sum(each["weight"] for each in groups)
            return {x["serviceName"]: Fraction(100 * x["weight"], total) for x in groups}
    return {}
