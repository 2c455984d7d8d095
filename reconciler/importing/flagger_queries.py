"""Flagger's built-in metrics and MetricTemplates, as queries of the new revision."""

import re
from collections.abc import Mapping

from reconciler.importing.draft import Draft
from reconciler.importing.fields import SourceObject
from reconciler.importing.flagger_providers import TYPES, CarriedQuery, carried
from reconciler.importing.queries import NEW, OLD, NotCarried, blind_label
from reconciler.importing.workload import labels_of
from reconciler.spec.tags import tag

SUCCESS_RATE, DURATION = "request-success-rate", "request-duration"

_NAMESPACE = tag("namespace")
_OF_THE_APPLICATION = (
    "http_request_duration_seconds_count",
    'status!~"5.."',
    "http_request_duration_seconds_bucket",
    f'kubernetes_namespace="{_NAMESPACE}",kubernetes_pod_name=~"{NEW}-.+"',
)
# The counter, what makes a request good, the histogram, and what selects the new revision.
_SERIES = {
    "istio": (
        "istio_requests_total",
        'response_code!~"5.."',
        "istio_request_duration_milliseconds_bucket",
        f'reporter="destination",destination_workload_namespace="{_NAMESPACE}",'
        f'destination_workload="{NEW}"',
    ),
    "linkerd": (
        "response_total",
        'classification!="failure"',
        "response_latency_ms_bucket",
        f'direction="inbound",namespace="{_NAMESPACE}",deployment="{NEW}"',
    ),
    "nginx": (
        "nginx_ingress_controller_requests",
        'status!~"5.."',
        "nginx_ingress_controller_request_duration_seconds_bucket",
        f'canary=~"{_NAMESPACE}-{NEW}-.+"',  # the namespace, Service and port of the canary
    ),
    "kubernetes": _OF_THE_APPLICATION,
    "gatewayapi": _OF_THE_APPLICATION,
}
_VARIABLE = re.compile(r"\{\{\s*([\w.]+)\s*\}\}(-canary\b|-primary\b)?")


def built_in_query(metric: str, provider: str, window: str) -> str:
    """In Flagger's units: percent, and milliseconds at the 99th percentile."""
    if provider not in _SERIES:
        raise NotCarried(f"{provider} counts by names that change here; write a query of your own")
    counter, good, histogram, side = _SERIES[provider]
    if metric == SUCCESS_RATE:
        every = f"sum(rate({counter}{{{side}}}[{window}]))"
        # With no good request there is no series, and that must read as 0% and not as no data.
        return f"100 * (sum(rate({counter}{{{side},{good}}}[{window}])) or vector(0))\n/ {every}\n"
    scale = "1000 * " if "_seconds_" in histogram else ""
    return f"{scale}histogram_quantile(0.99, sum by (le) (rate({histogram}{{{side}}}[{window}])))"


def for_one_workload(query: str, draft: Draft) -> str:
    """Where one workload runs every revision, only a route's backends tell them apart by name."""
    if draft.is_split:
        query = query.replace(f'destination_workload="{NEW}"', f'destination_service_name="{NEW}"')
    if label := blind_label(query, is_in_place=True):
        advice = "select the new pods by the label reconciler.dev/revision"
        raise NotCarried(f"`{label}` is the same for every revision of a DaemonSet; {advice}")
    return query


def from_template(source: SourceObject, variables: Mapping[str, str], draft: Draft) -> CarriedQuery:
    labels_of(template := source.read())
    spec = template.at("spec")
    provider = spec.at("provider")
    if (kind := provider.text("type")) not in TYPES:
        source.leave(f"is left out: Flagger's {kind} is not a provider of ours")
        own = "`newRelic`" if kind == "newrelic" else "`web` or `job`"
        raise NotCarried(f"query it through a {own} metric")
    query = _filled(spec.required("query"), variables)
    if kind != "prometheus":  # whose labels are known, and checked
        if draft.is_in_place:
            raise NotCarried("select the new pods by the label reconciler.dev/revision")
        spec.remark("query", f"now selects {NEW}, a revision's Deployment and Service; check it")
    return carried(provider, query, variables["interval"], draft.namespace)


def _filled(query: str, variables: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        name, side = match.groups(default="")
        if name in ("target", "service") and (side or name == "target"):
            return OLD if side == "-primary" else NEW
        if name not in variables:
            raise NotCarried(f"its query needs a value for {name}")
        return variables[name] + side

    if "{{" in _VARIABLE.sub("", query):
        raise NotCarried("its query is a Go template with more than variables; write it out")
    if NEW not in (filled := _VARIABLE.sub(value, query)):
        raise NotCarried(f"its query would not find the new revision; select it by {NEW}")
    if label := blind_label(filled):
        raise NotCarried(f"the label {label} will not tell revisions apart; select by pod")
    return filled
