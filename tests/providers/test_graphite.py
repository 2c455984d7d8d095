"""Against Debian's graphite-web, and a mock for what that does not do on demand."""

import asyncio
import subprocess
import sys

import pytest

from tests.providers.reading import URL, answering, judged, verdict
from tests.support.programs import debian_packages

LIBRARIES = "django django-tagging asgiref sqlparse tz whisper six pyparsing urllib3"
SETTINGS = """
import os
STORAGE_DIR = LOG_DIR = CONF_DIR = WHISPER_DIR = os.getcwd()
SECRET_KEY, CARBONLINK_HOSTS, TAGDB, TIME_ZONE = "test", [], None, "UTC"
"""
SERVER = """
import os, sys, time, types, whisper
from wsgiref.simple_server import make_server

sys.modules["cairocffi"] = types.ModuleType("cairocffi")  # only pictures need it
os.mkdir("shop")
for name, values in {"new": [1, 2], "old": [4, 4], "gone": [], "a+b": [9]}.items():
    whisper.create(path := f"shop/{name}.wsp", [(60, 60)])
    whisper.update_many(path, [(time.time() - 300 + 60 * i, x) for i, x in enumerate(values)])
from graphite.wsgi import application

server = make_server("127.0.0.1", 0, application)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.mark.program
@pytest.mark.slow
def test_the_real_server(tmp_path):
    def ask(query, **args):
        provider = {"graphite": {"address": address, "query": query}}
        return asyncio.run(verdict(provider, "all(result, # < 3)", **args))

    root = debian_packages("graphite-web", *(f"python3-{name}" for name in LIBRARIES.split()))
    (tmp_path / "own_settings.py").write_text(SETTINGS)
    variables = {
        "PYTHONPATH": f"{root}/usr/lib/python3/dist-packages",
        "GRAPHITE_SETTINGS_MODULE": "own_settings",
    }
    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as process:
        try:
            address = f"http://127.0.0.1:{int(process.stdout.readline())}"
            found = ask("target=shop.{{args.side}}&from=-10min&format=png", side="new")
            assert (found.result, found.value) == ("Successful", "[1,2]")
            found = ask("target=asPercent(\n  shop.new,\n  shop.old\n)\n&from=-10min\n")
            assert (found.result, found.value) == ("Failed", "[25,50]")
            assert ask("target=shop.{new,gone}").value == "[1,2]"
            assert ask("target=shop.{{args.side}}", side="a+b").value == "[9]"
            assert "gives 2 series" in ask("target=shop.{new,old}").message
            for empty in ("target=shop.gone", "target=shop.none", "target=shop.new&from=-2min"):
                assert ask(empty).result == "Inconclusive"
            assert ask("target=noSuchFunction(shop.new)").result == "Error"
        finally:
            process.kill()


def ask(handler, query="target=a", **args):
    return judged(handler, {"graphite": {"address": f"{URL}/g", "query": query}}, **args)


def test_an_argument_adds_no_parameter_unless_it_is_the_whole_query():
    seen = []

    async def server(request):
        seen.append((request.path, list(request.query.items())))
        return await answering([])(request)

    ask(server, "target=f(a,%27{{args.x}}%27)&from=-5min", x="b&from=-1y+%20")
    ask(server, "{{args.x}}", x="target=b&from=-1y")
    assert seen == [
        ("/g/render", [("target", "f(a,'b&from=-1y+%20')"), ("from", "-5min"), ("format", "json")]),
        ("/g/render", [("target", "b"), ("from", "-1y"), ("format", "json")]),
    ]


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        (answering("Invalid parameters", 400), "HTTP 400: Invalid parameters"),
        (answering("<html>Log in</html>"), "check the address"),
        (answering({}), "check the address"),
        (answering([{"datapoints": [[True, 0]]}]), "check the address"),
        (answering("", 503, {"Retry-After": "60"}), "another try"),
        (answering(" " * (8 * 2**20 + 1)), "sent more than 8 MiB"),
    ],
)
def test_errors(handler, words):
    found = ask(handler)
    assert (found.result, found.message.endswith(words)) == ("Error", True), found.message
