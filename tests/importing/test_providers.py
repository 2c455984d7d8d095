"""Queries that are not PromQL, from Argo's templates and Flagger's."""

import json

import pytest

from tests.importing.test_import import Outcome, given
from tests.providers.reading import URL, answering, judged

BY_HASH = "avg:errors{rollouts_pod_template_hash:{{args.revision}}}"


def from_argo(provider, condition="result < 1"):
    manifests = given("canary-rollout")
    manifests[-1]["spec"]["metrics"][0] |= {"provider": provider, "successCondition": condition}
    return Outcome(manifests)


@pytest.mark.parametrize(
    ("provider", "note"),
    [
        ({"datadog": {"query": "avg:errors{*}"}}, "needs the Secret datadog; copy it"),
        ({"newRelic": {"query": "SELECT 1", "profile": "team"}}, "needs the Secret team"),
        ({"influxdb": {"query": "buckets()"}}, "needs the Secret influxdb"),
        ({"cloudWatch": {"metricDataQueries": [{"id": "a", "expression": "b"}]}}, "AWS role"),
        ({"graphite": {"address": "http://graphite.test", "query": "target=shop"}}, ""),
    ],
)
def test_argos_templates_are_kept(provider, note):
    found = from_argo(provider)
    assert found.one("AnalysisTemplate")["metrics"][0]["provider"] == provider
    assert note in found.notes
    assert "an approval stands" not in found.notes


def test_argos_label_is_renamed():
    (metric,) = from_argo({"datadog": {"query": BY_HASH}}).one("AnalysisTemplate")["metrics"]
    assert "{reconciler_dev_revision:{{args.revision}}}" in metric["provider"]["datadog"]["query"]


@pytest.mark.parametrize(
    ("query", "reason"),
    [(BY_HASH, "could pass on no data"), ("avg:errors{service:shop-canary}", "names shop-canary")],
)
def test_a_person_stands_in_for_a_query_that_could_go_blind(query, reason):
    found = from_argo({"datadog": {"query": query}}, "default(result, 0) < 1")
    assert not found.all("AnalysisTemplate")
    assert reason in found.notes


def from_flagger(query, **provider):
    manifests = given("flagger")
    manifests[-1]["spec"] = {"provider": provider, "query": query}
    found = Outcome(manifests)
    templates = [each["spec"] for each in found.all("AnalysisTemplate")]
    metrics = [(x, spec) for spec in templates for x in spec["metrics"] if x["name"] == "queue"]
    return found, *(metrics[0] if metrics else (None, None))


@pytest.mark.parametrize(
    ("kind", "query", "keys", "answer"),
    [
        (
            "datadog",
            "avg:depth{kube_deployment:{{ target }}}",
            ["datadog_api_key", "datadog_application_key"],
            {"series": [{"pointlist": [[0, 2]]}]},
        ),
        (
            "graphite",
            "target={{ target }}.depth",
            ["username", "password"],
            [{"datapoints": [[9, 0], [2, 60]]}],
        ),
        (
            "influxdb",
            'filter(fn: (r) => r.deployment == "{{ target }}")',
            ["token", "org"],
            "#datatype,double\n,_value\n,2\n",
        ),
    ],
)
def test_flaggers_templates_measure_the_new_revision(kind, query, keys, answer):
    async def server(request):
        assert "cart-1a2b" in f"{request.query_string} {await request.text()}"
        assert request.headers.get("Authorization") or request.headers["DD-API-KEY"]
        return await answering(answer)(request)

    login = {"address": "http://metrics.test", "secretRef": {"name": "login"}}
    _, metric, template = from_flagger(query, type=kind, **login)
    assert [x["valueFrom"]["secretKeyRef"] for x in template["args"]] == [
        {"name": "login", "key": key} for key in keys
    ]
    args = {x["name"]: "a-key" for x in template["args"]} | {"revision-name": "cart-1a2b"}
    provider = {kind: metric["provider"][kind] | {"address": URL}}
    assert judged(server, provider, metric["successCondition"], **args).result == "Successful"


def test_flaggers_cloudwatch_query_gets_argos_spelling():
    metric = {"MetricName": "depth", "Dimensions": [{"Name": "Of", "Value": "{{ target }}"}]}
    query = [{"Id": "a", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Sum"}}]
    _, made, _ = from_flagger(json.dumps(query), type="cloudwatch", region="eu-west-1")
    options = made["provider"]["cloudWatch"]
    assert (options["region"], options["interval"]) == ("eu-west-1", "10m")
    dimensions = options["metricDataQueries"][0]["metricStat"]["metric"]["dimensions"]
    assert dimensions == [{"name": "Of", "value": "{{args.revision-name}}"}]
    assert made["successCondition"].endswith("result[0].Values[0] <= 2.5")


@pytest.mark.parametrize(
    ("kind", "query", "reason"),
    [
        ("newrelic", "{{ target }}", "through a `newRelic` metric"),
        ("datadog", "{{ target }}", "needs a secretRef"),
        ("graphite", "target=all", "would not find the new revision"),
        ("cloudwatch", "{{ target }}", "is not JSON"),
    ],
)
def test_what_flagger_has_that_cannot_run_is_named(kind, query, reason):
    found, metric, _ = from_flagger(query, type=kind)
    assert metric is None
    assert reason in found.notes
    assert found.stages[1]["approval"]
