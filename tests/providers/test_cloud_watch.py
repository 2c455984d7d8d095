"""Against a mock of GetMetricData in AWS's JSON protocol."""

import json

import pytest
from aiohttp import web
from botocore.serialize import create_serializer
from botocore.session import Session

from tests.providers.aws import OWN_TOKEN, signed_for
from tests.providers.reading import answering, in_turn, judged

ERRORS = {
    "namespace": "shop",
    "metricName": "errors",
    "dimensions": [{"name": "pod", "value": "{{args.pod}}"}, {"name": "code", "value": 500}],
}
QUERIES = [
    {"id": "rate", "expression": "errors / 60", "label": "Rate", "period": "60"},
    {"id": "errors", "returnData": False}
    | {"metricStat": {"metric": ERRORS, "period": 300, "stat": "Sum", "unit": "Count"}},
]
LOW = "all(result[0].Values, {# <= 0.01})"


@pytest.fixture
def ask(monkeypatch):
    def ask(handler, condition=LOW, signed="eu-west-1", **options):
        return judged(
            signed_for("monitoring", handler, signed),
            {"cloudWatch": {"metricDataQueries": QUERIES} | options},
            condition,
            on_start=lambda url: monkeypatch.setenv("AWS_ENDPOINT_URL_CLOUDWATCH", url),
            pod='a"b',
        )

    return ask


def series(*values, **more):
    times = [1.8e9 - 60 * index for index in range(len(values))]
    result = {"Id": "rate", "Label": "Rate", "Timestamps": times, "Values": values}
    return result | {"StatusCode": "Complete"} | more


def page(*results, **more):
    return answering({"MetricDataResults": results, "Messages": []} | more)


def test_the_request_is_the_one_that_botocore_would_send(ask):
    seen = {}

    async def note(request):
        seen.update(body=await request.json(), headers=request.headers)
        return await page(series(0))(request)

    assert ask(note, signed="us-east-2", region="us-east-2", interval="30m").result == "Successful"
    body = seen["body"]
    assert body["EndTime"] - body["StartTime"] == 1800
    assert body["MetricDataQueries"][1]["MetricStat"]["Metric"]["Dimensions"] == [
        {"Name": "pod", "Value": 'a"b'},
        {"Name": "code", "Value": "500"},
    ]
    operation = Session().get_service_model("cloudwatch").operation_model("GetMetricData")
    theirs = create_serializer("json").serialize_to_request(body, operation)  # which validates it
    assert json.loads(theirs["body"]) == body
    for name in ("Content-Type", "X-Amz-Target"):
        assert seen["headers"][name] == theirs["headers"][name]


@pytest.mark.parametrize(
    ("handler", "result", "words"),
    [
        (page(series(0.01, 0)), "Successful", ""),
        (page(series(0, 0.02)), "Failed", ""),
        (page(series()), "Inconclusive", "no data: got an empty list"),
        (page(series(0, "NaN")), "Inconclusive", "no data: got NaN"),
        (page(series(0, StatusCode="PartialData")), "Error", "rate is PartialData"),
        (page(series(StatusCode="Forbidden")), "Error", "rate is Forbidden"),
        (page(series(0, Messages=[{"Code": "ArithmeticError"}])), "Error", "ArithmeticError"),
        (page(series(0), Messages=[{"Code": "MaxMetricsExceeded"}]), "Error", "left data out"),
        (page(series(0), NextToken="again"), "Error", "over 5 pages"),
        (answering("<html>"), "Error", "other than a query's answer"),
        (answering({"__type": "a#Invalid", "message": "No"}, 400), "Error", "400: Invalid; No"),
    ],
)
def test_verdicts(ask, handler, result, words):
    found = ask(handler)
    assert found.result == result
    assert words in found.message


def test_pages_are_joined_after_a_throttled_try(ask):
    async def second(request):
        assert (await request.json())["NextToken"] == "more"
        return web.json_response({"MetricDataResults": [series(3), series(4), series(5, Id="b")]})

    throttled = answering({"__type": "com.amazon.coral.availability#ThrottlingException"}, 400)
    first = page(series(1, 2, StatusCode="PartialData"), NextToken="more")
    condition = (
        "map(result, #.Values) == [[1, 2, 3], [4], [5]] && result[2].Id == 'b' "
        "&& result[0].Timestamps[0] == '2027-01-15T08:00:00Z'"
    )
    assert ask(in_turn(throttled, first, second), condition).result == "Successful"


def test_a_refused_signature_does_not_show_the_session_token(ask):
    found = ask(page(series(0)), signed="us-east-2")
    assert "HTTP 403: InvalidSignature" in found.message
    assert OWN_TOKEN not in found.message


def test_a_missing_region_is_named(ask, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    assert "set AWS_REGION" in ask(page()).message
