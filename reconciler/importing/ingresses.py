"""The Ingresses that lead to a service. Those that Argo or Flagger divided become its routes."""

from reconciler.core import ingress
from reconciler.core.objects import Manifest, dig, marked
from reconciler.importing.cutover import kubectl
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields
from reconciler.importing.inventory import INGRESS, Inventory, maker_of
from reconciler.importing.matches import nginx_cookie, nginx_header
from reconciler.routers import alb, ingress_nginx

_NGINX, _ALB = ingress_nginx.IngressNginx.name, alb.Alb.name
_OTHER_PREFIX = "we write annotations only with the usual prefix"


def read_argo_nginx(draft: Draft, nginx: Fields, inventory: Inventory) -> None:
    if not nginx.value:
        return
    if _prefix(nginx, ingress_nginx.PREFIX) != ingress_nginx.PREFIX:
        nginx.leave(None, f"{_OTHER_PREFIX}, so traffic follows the pod counts")
        return
    draft.ingress_router = _NGINX
    for name in filter(None, [nginx.text("stableIngress"), *nginx.texts("stableIngresses")]):
        expect_ingress(draft, nginx, name, f"{draft.origin.source.key.name}-{name}", inventory)
    extra = nginx.at("additionalIngressAnnotations")

    def given(name: str) -> str:
        return extra.text(name) or extra.text(ingress_nginx.PREFIX + name)

    if header := given("canary-by-header"):
        tests = (given(f"canary-by-header-{each}") for each in ("value", "pattern"))
        draft.match = nginx_header(header, *tests)
    elif cookie := given("canary-by-cookie"):
        draft.match = nginx_cookie(cookie)


def read_argo_alb(draft: Draft, written: Fields, inventory: Inventory) -> None:
    """Argo wrote the action that a backend stands for, so Git's Ingress may lack it."""
    if not written.value:
        return
    draft.ingress_router = _ALB
    sticky = written.at("stickinessConfig").pick("enabled", "durationSeconds")
    names = [written.text("rootService") or draft.name, draft.name]
    draft.alb_action = {"names": names, "port": written.whole("servicePort"), "sticky": sticky}
    draft.alb_action["prefix"] = _prefix(written, alb.PREFIX)
    for name in filter(None, [written.text("ingress"), *written.texts("ingresses")]):
        expect_ingress(draft, written, name, "", inventory)


def expect_ingress(
    draft: Draft, holder: Fields, name: str, canary_prefix: str, inventory: Inventory
) -> None:
    """nginx follows one canary for each path, so the other controller's must go."""
    draft.ingresses.append(name)
    if not inventory.find(INGRESS, draft.namespace, name):
        advice = (
            f"import the Ingress {name} as well. Without a route, traffic follows the pod counts"
        )
        holder.remark(None, advice)
    if canary_prefix:
        canary = f"{canary_prefix}-canary"
        words = (f"ingress/{canary}", "--ignore-not-found")
        draft.leftovers.append(kubectl("delete", draft.namespace, *words))
        if exported := inventory.find(INGRESS, draft.namespace, canary):
            exported.leave()


def find_ingresses(draft: Draft, inventory: Inventory) -> None:
    for source in inventory.within(draft.namespace, INGRESS):
        is_divided = source.key.name in draft.ingresses
        names = [draft.name, *(draft.alb_action.get("names", ()) if is_divided else ())]
        is_named = any(each.get("name") in names for each in ingress.backends(source.value))
        if maker_of(source) or not is_named:
            continue
        kept = inventory.keep(source)
        draft.kept.append(source.key)
        if not is_divided:
            source.leave(
                "is kept as it is, and splits by pod count; for exact weights, add a route"
            )
            continue
        obstacle = _obstacle(draft, kept)
        if draft.ingress_router == _ALB:
            _lead_to_the_service(draft, kept, has_weights=not obstacle)
        if obstacle:
            source.leave(f"splits by pod count, since {obstacle}")
        else:
            ref = {"kind": "Ingress", "name": source.key.name}
            draft.spec.setdefault("routes", []).append({"router": draft.ingress_router, "ref": ref})
            draft.is_split = True


def _prefix(routing: Fields, usual: str) -> str:
    written = routing.text("annotationPrefix")
    return f"{written}/" if written else usual


def _obstacle(draft: Draft, kept: Manifest) -> str:
    annotations, exposure = ingress.annotations(kept), draft.spec.get("service", {})
    if draft.ingress_router == _NGINX:
        if str(annotations.get(f"{ingress_nginx.PREFIX}service-upstream")).lower() == "true":
            return "with service-upstream, a route's requests would miss the Service's policies"
        return ""
    if draft.alb_action["prefix"] != alb.PREFIX:
        return _OTHER_PREFIX
    on_service = exposure.get("annotations", {})
    usual = "ip" if exposure.get("type", "ClusterIP") == "ClusterIP" else "instance"
    if (annotations | on_service).get(alb.TARGET_TYPE, usual) != "ip":
        return f"weights need {alb.TARGET_TYPE}: ip"
    if any(name.startswith(f"{alb.PREFIX}auth-") for name in on_service):
        return "weights need the Service's auth annotations on the Ingress"
    return ""


def _lead_to_the_service(draft: Draft, kept: Manifest, *, has_weights: bool) -> None:
    """A backend keeps its name, by which the Ingress's conditions find it."""
    written = draft.alb_action
    changes: dict[str, str | None] = {"rollouts.argoproj.io/managed-alb-actions": None}
    for backend in (x for x in ingress.backends(kept) if x.get("name") in written["names"]):
        port = dig(backend, "port", "number") or dig(backend, "port", "name")
        port = written["port"] if port == alb.BY_ANNOTATION else port
        group = alb.target_group(draft.name, port, 100)
        action = f"{written['prefix']}actions.{backend['name']}"
        changes[action] = alb.forward_action([group], written["sticky"])
        backend["port"] = {"name": alb.BY_ANNOTATION}
    kept |= marked(kept, {}, changes | ({alb.TARGET_TYPE: "ip"} if has_weights else {}))
