"""The metric providers, one in each file. See docs/develop/adding-a-provider.md."""

from typing import Any

from reconciler.providers.base import MetricProvider
from reconciler.providers.bounded_job import BoundedJobProvider
from reconciler.providers.cloud_watch import CloudWatchProvider
from reconciler.providers.datadog import DatadogProvider
from reconciler.providers.graphite import GraphiteProvider
from reconciler.providers.influxdb import InfluxdbProvider
from reconciler.providers.job import JobProvider
from reconciler.providers.judge_counters import CountersProvider
from reconciler.providers.judge_gauge import GaugeProvider
from reconciler.providers.new_relic import NewRelicProvider
from reconciler.providers.prometheus import PrometheusProvider
from reconciler.providers.web import WebProvider

_ALL: tuple[MetricProvider[Any], ...] = (
    PrometheusProvider(),
    DatadogProvider(),
    NewRelicProvider(),
    CloudWatchProvider(),
    InfluxdbProvider(),
    GraphiteProvider(),
    WebProvider(),
    JobProvider(),
    CountersProvider(),
    GaugeProvider(),
    BoundedJobProvider(),
)
PROVIDERS = {provider.name: provider for provider in _ALL}
