"""Metrics that carry the name of a Service or a workload, which changes with each revision here."""

import re
from collections.abc import Mapping

from reconciler.core.names import REVISION_PATTERN
from reconciler.importing.draft import Draft
from reconciler.spec.tags import fill, tag

NEW, OLD = tag("revision-name"), tag("baseline-name")
HASH_LABEL = "rollouts_pod_template_hash"

_MATCHER = re.compile(r"""\b([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*(["'`])(.*?)\3""")
_ROUTERS_METRIC = re.compile(r"\b(nginx|traefik|haproxy|kong|apisix|envoy)_")
_OF_A_BACKEND = re.compile(r"(destination|dst)_service\w*(?<!space)|\w*cluster_name|backend\w*")
_OF_AN_INGRESS = re.compile(r"(exported_)?service|canary|upstream|proxy")
_OF_A_WORKLOAD = re.compile(r"\w*(workload|deployment)(_name)?")
_OF_A_POD = re.compile(r"\w*(pod|replicaset)(_name)?")
_AS_PATTERN = {"=": "=~", "!=": "!~"}


class NotCarried(Exception):
    """Says what to do about a check that cannot run here."""


def renamed(query: str, draft: Draft, values: Mapping[str, str]) -> str:
    """`values` are those of its arguments. They are filled in only where a name changes."""
    old = draft.scaled[1] if draft.scaled else draft.name

    def matcher(found: re.Match[str]) -> str:
        label, operator, quote, written = found.groups()
        text = fill(written, values)
        if _is_backend(label, query):
            new = _backend(text, draft)
        elif draft.is_in_place:
            return found[0]  # its workload and its pods keep their names
        elif _OF_A_WORKLOAD.fullmatch(label) and text == old:
            new = f"{text}|{_any_revision(draft)}"  # adopted pods keep the old name
        elif _OF_A_POD.fullmatch(label) and old != draft.name and text.startswith(f"{old}-"):
            new = f"({old}|{draft.name}){text.removeprefix(old)}"
        else:
            return found[0]
        if new == text:
            return found[0]
        operator = _AS_PATTERN.get(operator, operator) if "|" in new else operator
        return f"{label}{operator}{quote}{new}{quote}"

    return _MATCHER.sub(matcher, query)


def blind_label(query: str, *, is_in_place: bool = False) -> str:
    """A label that is compared with the new revision's name, and never holds it."""
    for label, _, _, text in _MATCHER.findall(query):
        is_named = _OF_A_WORKLOAD.fullmatch(label) or _OF_A_POD.fullmatch(label)
        if NEW in text and not ((is_named and not is_in_place) or _is_backend(label, query)):
            return str(label)
    return ""


def _is_backend(label: str, query: str) -> bool:
    """A monitor's `service` is the one that it scraped through, which keeps its name."""
    is_of_an_ingress = _OF_AN_INGRESS.fullmatch(label) and _ROUTERS_METRIC.search(query)
    return bool(_OF_A_BACKEND.fullmatch(label) or is_of_an_ingress)


def _backend(text: str, draft: Draft) -> str:
    for alias in sorted(draft.aliases) if draft.has_router else ():
        if (pattern := _service_in_text(alias, draft.namespace)).search(text):
            if not draft.is_split:
                raise NotCarried(f"its query counts requests to {alias}, which no route will send")
            text = pattern.sub(NEW, text)
    if not draft.spec.get("routes"):
        return text
    is_stable = draft.aliases and draft.is_split
    own = OLD if is_stable else f"({draft.name}|{_any_revision(draft)})"
    return _service_in_text(draft.name, draft.namespace).sub(own, text)


def _service_in_text(name: str, namespace: str) -> re.Pattern[str]:
    """As in `shop`, `shop.NAMESPACE.svc` and `NAMESPACE-shop-80`."""
    name, namespace = re.escape(name), re.escape(namespace)
    before = rf"(?:(?<![\w.-])|(?<={namespace}[-_]))"
    return re.compile(rf"{before}{name}(?![a-z0-9]|-(?!\d+\b)|\\*\.(?!{namespace}\b|[*+]))")


def _any_revision(draft: Draft) -> str:
    return f"{draft.name}-{REVISION_PATTERN}"
