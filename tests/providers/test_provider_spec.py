import pytest
from pydantic import ValidationError

from reconciler.measurement.provider_field import ProviderField

URL = "http://metrics.example"
POD = {"template": {"spec": {"containers": [{"name": "test", "image": "test"}]}}}
ARG = "{{ args.x }}"
V2 = {"apiVersion": "v2"}
SUM = {"id": "a", "expression": "b + c"}
SIGNED = {"authentication": {"sigv4": {"region": "eu-west-1"}}}


@pytest.mark.parametrize(
    "written",
    [
        {"prometheus": {"query": "up", "timeout": "40"}},
        {"prometheus": {"query": "up", "authentication": {"sigv4": {}, "oauth2": {}}}},
        {"prometheus": {"query": ARG, "address": ARG, "timeout": ARG}},
        {"prometheus": {"query": "up", "rangeQuery": {"start": ARG, "end": ARG, "step": ARG}}},
        {"prometheus": {"query": "up"} | SIGNED},
        {"datadog": {"query": ARG, "apiVersion": ARG, "interval": ARG, "secretRef": {}}},
        {"datadog": V2 | {"queries": {"a": ARG}, "aggregator": ARG, "secretRef": {"name": ARG}}},
        {"newRelic": {"query": ARG, "profile": ARG, "timeout": 10}},
        {"influxdb": {"query": ARG, "profile": ARG}},
        {"graphite": {"address": ARG, "query": ARG}},
        {"cloudWatch": {"metricDataQueries": [SUM | {"period": ARG}], "interval": ARG}},
        {"web": {"url": ARG, "method": ARG, "body": ARG, "headers": [{"key": ARG, "value": ARG}]}},
        {"web": {"url": URL, "method": "post", "jsonBody": {"a": [1, None]}}},
        {"job": {"metadata": {"creationTimestamp": None, "name": "x"}, "spec": POD}},
    ],
)
def test_argos_documents_are_valid_and_survive_a_dump(written):
    provider = ProviderField.model_validate(written)
    assert ProviderField.model_validate(provider.model_dump(mode="json")) == provider


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ({}, "exactly one"),
        ({"web": {"url": URL}, "job": {"spec": POD}}, "exactly one"),
        ({"wavefront": {"query": "x"}}, "the wavefront provider is not supported"),
        ({"datadog": {}}, "exactly one of query and queries"),
        ({"datadog": {"query": "x", "apiVersion": "v3"}}, "must be v1 or v2"),
        ({"datadog": {"query": "x", "aggregator": "sum"}}, "needs apiVersion: v2"),
        ({"datadog": V2 | {"queries": {"a": "x", "b": "y"}}}, "one number of several queries"),
        ({"datadog": V2 | {"query": "x", "formula": "a"}}, "needs queries"),
        ({"datadog": {"query": "x", "interval": "hunter2"}}, "a duration above zero"),
        ({"datadog": {"query": "x", "secretRef": {"namespaced": True}}}, "is required with"),
        ({"datadog": {"query": "x", "address": URL, "secretRef": {"name": "a"}}}, "own address"),
        ({"datadog": {"query": "x", "insecure": True}}, "needs address"),
        ({"datadog": {"query": "x", "headers": [{"key": "Host", "value": "a"}]}}, "needs address"),
        ({"influxdb": {"query": "x", "address": URL, "profile": "a"}}, "own address"),
        ({"influxdb": {"query": "x", "org": "a"}}, "needs address"),
        ({"newRelic": {"query": "x", "profile": "../hunter2"}}, "a Secret's name"),
        ({"graphite": {"address": URL, "query": "shop.errors"}}, "needs a target"),
        ({"cloudWatch": {"metricDataQueries": [{"id": "a"}]}}, "expression and metricStat"),
        ({"cloudWatch": {"metricDataQueries": [SUM | {"returnData": False}]}}, "returnData"),
        ({"cloudWatch": {"metricDataQueries": [SUM | {"period": "5m"}]}}, "number of seconds"),
        ({"cloudWatch": {"metricDataQueries": [SUM], "region": "a.test/"}}, "an AWS region"),
        ({"web": {"url": URL} | SIGNED}, "is only for Prometheus"),
        ({"prometheus": {"query": "up", "insecure": True} | SIGNED}, "cannot go with sigv4"),
        ({"prometheus": {"query": " "}}, "must not be empty"),
        ({"prometheus": {"query": "up", "address": "prometheus:9090"}}, "must be a URL"),
        ({"prometheus": {"query": "up", "timeout": -1}}, "whole number of seconds"),
        ({"prometheus": {"query": "up", "timeout": 3601}}, "at most 3600"),
        ({"prometheus": {"query": "up", "authentication": {"sigv4": {"roleArn": "x"}}}}, "ARN"),
        (
            {"prometheus": {"query": "up", "rangeQuery": {"start": "a", "end": "b", "step": "0s"}}},
            "above zero",
        ),
        ({"web": {"url": ""}}, "must not be empty"),
        ({"web": {"url": "http://me:hunter2@host:port"}}, "must be a URL"),
        ({"web": {"url": URL, "method": "DELETE"}}, "GET, POST or PUT"),
        ({"web": {"url": URL, "jsonBody": {}}}, "needs method POST or PUT"),
        ({"web": {"url": URL, "method": "PUT", "body": "a", "jsonBody": {}}}, "not both"),
        ({"web": {"url": URL, "headers": [{"key": "A", "value": "hunter2\nB: c"}]}}, "one line"),
        ({"job": {"spec": {"template": []}}}, "template.spec.containers"),
        ({"job": {"spec": POD | {"suspend": True}}}, "never finish"),
    ],
)
def test_a_mistake_is_named_and_no_value_is_quoted(written, complaint):
    with pytest.raises(ValidationError) as caught:
        ProviderField.model_validate(written)
    [message] = [detail["msg"] for detail in caught.value.errors()]
    assert complaint in message
    assert "hunter2" not in message
