import sys
import time

import pytest
from aiohttp import web
from yarl import URL as Address

from reconciler.providers.base import ProviderError
from reconciler.providers.common.prometheus_api import ADDRESS_VARIABLE, aws_login
from reconciler.spec.providers import PrometheusServer
from tests.providers.aws import KEYS, OWN_TOKEN, ROLE_KEY, signed_for
from tests.providers.reading import URL, answering, in_turn, judged

ONE = answering({"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}})
ASKED = {"authentication": {"sigv4": {"region": "eu-west-1"}}}


@pytest.fixture
def ask(monkeypatch):
    def trust(url):
        monkeypatch.setenv(ADDRESS_VARIABLE, url)
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)

    def ask(handler, on_start=trust, **sigv4):
        options = {
            "address": f"{URL}/workspaces/ws-1",
            "query": 'sum(up{a=~"b+ é/*"})',
            "headers": [{"key": "X-Scope-OrgID", "value": "a"}],
            "authentication": {"sigv4": {"region": "eu-west-1"} | sigv4},
        }
        return judged(handler, {"prometheus": options}, "result == 1", on_start=on_start)

    return ask


def test_a_post_and_a_get_are_signed(ask):
    assert ask(signed_for("aps", ONE)).result == "Successful"
    assert ask(signed_for("aps", in_turn(answering("", 405), ONE))).result == "Successful"


def test_a_refusal_does_not_show_the_session_token(ask):
    found = ask(signed_for("aps", ONE), region="us-east-1")
    assert found.result == "Error"
    assert found.message.endswith("HTTP 403: The signature does not match: ***")
    assert OWN_TOKEN not in found.message


def test_a_template_cannot_have_its_own_server_signed_for(ask):
    seen = []

    async def note(request):
        seen.append(request.path)
        return web.Response(status=302, headers={"Location": "/elsewhere"})

    assert "sigv4 signs only for" in ask(note, on_start=lambda url: None).message
    assert seen == []
    assert "HTTP 302" in ask(note).message
    assert seen == ["/workspaces/ws-1/api/v1/query"]


@pytest.mark.parametrize(
    ("address", "region"),
    [
        ("https://aps-workspaces.us-east-2.amazonaws.com/workspaces/ws-1", "us-east-2"),
        ("https://aps-workspaces-fips.us-gov-west-1.api.aws", "us-gov-west-1"),
        ("https://vpce-0a-b1.aps-workspaces.eu-west-1.vpce.amazonaws.com", "eu-west-1"),
        ("http://aps-workspaces.us-east-2.amazonaws.com", None),
        ("https://aps-workspaces.us-east-2.amazonaws.com.other.test", None),
        ("https://aps-workspaces.us-east-2.amazonaws.com@other.test", None),
        ("https://aps-workspaces.s3-us-west-2.amazonaws.com", None),
        ("https://other.test/aps-workspaces.us-east-2.amazonaws.com", None),
    ],
)
def test_which_addresses_are_amazons(address, region):
    """Nothing is sent."""
    unasked = aws_login(PrometheusServer(), Address(address))
    assert (unasked and unasked.region) == region
    assert aws_login(PrometheusServer(insecure=True), Address(address)) is None
    if not region:
        with pytest.raises(ProviderError, match="is neither"):
            aws_login(PrometheusServer(**ASKED), Address(address))


def test_a_role_is_assumed_once_for_many_queries(ask):
    role, assumed = "arn:aws:iam::123456789012:role/reader", []

    async def sts(request):
        assumed.append((await request.post())["RoleArn"])
        if assumed[-1] != role:
            error = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            return web.Response(text=error, status=403)
        ends = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
        return web.Response(
            text=f"<AssumeRoleResponse><AssumeRoleResult><Credentials>"
            f"<AccessKeyId>{ROLE_KEY}</AccessKeyId><SessionToken>of-the-role</SessionToken>"
            f"<SecretAccessKey>{KEYS[ROLE_KEY]}</SecretAccessKey><Expiration>{ends}</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )

    async def aws(request):
        handler = signed_for("sts", sts) if request.path == "/" else of_the_role
        return await handler(request)

    of_the_role = signed_for("aps", ONE, key=ROLE_KEY)
    assert [ask(aws, roleArn=role).result for _ in range(2)] == ["Successful"] * 2
    assert assumed == [role]
    assert ask(aws, roleArn=f"{role}2").message.endswith("AssumeRole answered AccessDenied")


def test_profiles_are_the_controllers(ask, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile reader]\naws_access_key_id = {ROLE_KEY}\naws_session_token = of-the-profile\n"
        f"aws_secret_access_key = {KEYS[ROLE_KEY]}\n[profile bare]\noutput = json\n"
    )
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    server = signed_for("aps", ONE, key=ROLE_KEY)
    assert ask(server, profile="reader").result == "Successful"
    assert "no AWS credentials were found" in ask(server, profile="bare").message
    assert "has no such profile" in ask(server, profile="other").message


def test_without_the_extra_the_error_says_how_to_get_it(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    assert ask(ONE).message == "AWS needs an extra; install it with: pip install '.[aws]'"


def test_a_server_without_sigv4_is_stored_as_before():
    assert PrometheusServer().model_dump()["authentication"] == {"basicAuth": None, "oauth2": None}
