"""Against a mock of InfluxDB's API v2, which answers in annotated CSV."""

import pytest

from tests.providers.reading import URL, answering, in_turn, judged

SECRETS = {"controller/influxdb": {"address": f"{URL}/db/", "authToken": "t0ken==", "org": "a&b"}}
FLUX = 'from(bucket: "{{args.bucket}}") |> range(start: -5m)'
FAILED = "#datatype,string,long\r\n#default,,\r\n,error,reference\r\n,out of memory,576\r\n"


def ask(handler, condition="all(result, # < 1)", **options):
    return judged(handler, {"influxdb": {"query": FLUX} | options}, condition, SECRETS, bucket="é")


def table(*values, kind="double", column="_value", default=""):
    lines = [
        f"#datatype,string,long,string,{kind}",
        f"#default,_result,,,{default}",
        f",result,table,pod,{column}",
        *(f',,0,"a,\r\n""b""",{value}' for value in values),
    ]
    return "\r\n".join(lines) + "\r\n\r\n"


def test_the_request_and_the_values_of_all_tables():
    async def server(request):
        assert (request.path, dict(request.query)) == ("/db/api/v2/query", {"org": "a&b"})
        assert request.headers["Authorization"] == "Token t0ken=="
        body = await request.json()
        assert body["query"] == 'from(bucket: "é") |> range(start: -5m)'
        assert "datatype" in body["dialect"]["annotations"]
        tables = table(0.5, "+Inf", "") + table("", kind="long", default="7")
        tables += table("true", kind="boolean") + table("12", kind="string")
        return await answering(tables)(request)

    limited = answering({"code": "too many requests"}, 429, {"Retry-After": "0"})
    assert ask(in_turn(limited, server), "true").value == '[0.5,+Inf,null,7,true,"12"]'


@pytest.mark.parametrize(
    ("handler", "result", "words"),
    [
        (answering(table(0, 0.5)), "Successful", ""),
        (answering(table(0) + table(2)), "Failed", ""),
        (answering(table(0, "NaN")), "Inconclusive", "no data: got NaN"),
        (answering(table(0, "")), "Error", "nil"),
        (answering("\r\n"), "Error", "no data"),
        (answering(table()), "Error", "no data"),
        (answering(table(0) + FAILED), "Error", "200: out of memory"),
        (answering(table(0.5e9)[:-14]), "Error", "other than a query's answer"),
        (answering(table(0, column="mean")), "Error", "no column `_value`"),
        (answering("<html>\n"), "Error", "other than a query's answer"),
        (answering({"code": "invalid", "message": "No t0ken=="}, 401), "Error", "401: No ***"),
    ],
)
def test_verdicts(handler, result, words):
    found = ask(handler)
    assert (found.result, words in found.message) == (result, True), found.message


def test_an_address_in_a_template_gets_no_profiles_token():
    async def server(request):
        seen = f"{request.query['org']} {request.headers.get('Authorization')}"
        return await answering(table(seen, kind="string"))(request)

    assert ask(server, "true", address=URL, org="mine").value == '["mine None"]'
