"""What holds for every provider in the registry."""

import asyncio
import subprocess
import sys

import pytest
from pydantic import ValidationError

from reconciler.analysis.verdict import AnalysisResult
from reconciler.measurement.measure import measure
from reconciler.measurement.provider_field import InternalProviderField, ProviderField
from reconciler.providers import PROVIDERS
from reconciler.providers.base import MeasurementContext
from reconciler.spec.analysis import Analysis
from reconciler.spec.tags import fill
from tests.kube.rig import serve
from tests.providers.reading import answering

URL = "{{args.url}}"
CONTAINER = {"name": "test", "image": "test"}
SELECTORS = ["requests", 'requests{code="500"}', ""]
# Valid options for each provider. One that asks a server asks URL.
EXAMPLES = {
    "prometheus": {"address": URL, "query": "up"},
    "datadog": {"address": URL, "query": "avg:errors{*}"},
    "newRelic": {"query": "SELECT count(*) FROM Transaction"},
    "cloudWatch": {"metricDataQueries": [{"id": "a", "expression": "TIME_SERIES(1)"}]},
    "influxdb": {"address": URL, "query": "buckets()"},
    "graphite": {"address": URL, "query": "target=errors"},
    "web": {"url": URL},
    "job": {"spec": {"template": {"spec": {"containers": [CONTAINER]}}}},
    "counters": {"prometheus": {"address": URL}, "canary": SELECTORS, "baseline": SELECTORS}
    | {"earliestPass": 0, "deadline": 60},
    "gauge": {"prometheus": {"address": URL}, "canary": "a", "baseline": "b"}
    | {"window": 60, "step": 1},
    "boundedJob": {"name": "test", "container": CONTAINER, "seconds": 1, "requests": 0}
    | {"prometheus": URL, "counters": []},
}


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return PROVIDERS[request.param]


def test_its_options_are_valid_before_and_after_their_arguments_are_filled_in(provider):
    written = {provider.name: EXAMPLES[provider.name]}
    for each in (written, fill(written, {"url": "http://metrics.test"})):
        assert isinstance(getattr(InternalProviderField(**each), provider.name), provider.options)


def test_an_unknown_option_is_refused(provider):
    with pytest.raises(ValidationError, match="misspelt"):
        provider.options.model_validate(EXAMPLES[provider.name] | {"misspelt": 1})


def test_a_template_may_name_it_unless_it_is_internal(provider):
    written = {provider.name: EXAMPLES[provider.name]}
    if provider.internal:
        with pytest.raises(ValidationError, match="Extra inputs"):
            ProviderField.model_validate(written)
    else:
        assert getattr(ProviderField.model_validate(written), provider.name)


def test_a_failure_is_an_error_that_names_the_cause_and_no_credential(provider, monkeypatch):
    async def against_a_failing_server():
        async with serve(answering("down", 500)) as url:
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            metric = {"name": "m", "provider": {provider.name: EXAMPLES[provider.name]}}
            args = [{"name": "url", "value": url.replace("://", "://bot:hunter2@")}]
            analysis = Analysis(name="test", args=args, metrics=[metric])
            return await measure(analysis, "m", {}, MeasurementContext("default", "test", None))

    found = asyncio.run(against_a_failing_server())
    assert found.result == AnalysisResult.ERROR
    needs_cluster = provider.needs_cluster(EXAMPLES[provider.name])
    assert ("needs a cluster" if needs_cluster else "HTTP 500") in found.message
    assert "hunter2" not in found.message


def test_validating_a_template_imports_no_client():
    """They are slow to import, and `validate` needs none."""
    program = "import sys, reconciler.measurement.check; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "reconciler.providers.web" in imported
    assert not {"aiohttp", "botocore", "kubernetes"} & set(imported)
