"""The manual's examples pass through the same loader as a user's repository."""

import re

import pytest

from reconciler.spec.reader import read_documents
from tests.docs.pages import DOCS, PAGES, name_of, yaml_blocks
from tests.support.documents import load, policy, rendered, routed

# A block that starts with one of these comments is part of a document, and is put into one.
PARTS = {
    "# in a Service's spec": lambda spec: routed(**{"replicas": 10} | spec),
    "# in a RolloutPolicy's spec": lambda spec: policy(**spec),
}
# What an example names without showing it. No other problem is excused.
NOT_SHOWN = {
    "docs/guides/several-clusters.md": "there is no service shop/database",
    "docs/integrations/custom-routers.md": "contour",
    "docs/integrations/helm.md": "the repository has no 'charts/shop'",
    "docs/integrations/krane.md": "the repository has no Deployment shop/till-stable",
    "docs/integrations/remote-sources.md": "needs helm on the PATH",
    "docs/reference/documents/service.md": "no analysis or judge of progressive declares",
}


def files_of(block):
    """A first line such as `# pins/default/shop/shop.yaml` says where the file belongs."""
    first = block.partition("\n")[0]
    if first in PARTS:
        return {"example.yaml": PARTS[first](read_documents(block.encode(), "")[0].value)}
    if re.search(r"(?m)^apiVersion:", block):
        path = re.match(r"# (\S+\.yaml)", first)
        return {path[1] if path else "example.yaml": block}
    return {}


def problems_in(block):
    return [str(each) for each in load(files_of(block)).problems]


@pytest.mark.parametrize("page", [x for x in PAGES if yaml_blocks(x)], ids=name_of)
def test_the_examples_are_valid(page, monkeypatch):
    monkeypatch.setenv("PATH", "")  # without helm, no example is fetched
    excuse = NOT_SHOWN.get(name_of(page))
    for block in yaml_blocks(page):
        assert read_documents(block.encode(), page.name)
        assert [x for x in problems_in(block) if not (excuse and excuse in x)] == [], block


@pytest.mark.parametrize("first", PARTS)
def test_a_wrong_example_would_be_noticed(first):
    (found,) = problems_in(f"{first}\nsurg: 1\n")
    assert "surg" in found


def test_the_templates_render():
    blocks = yaml_blocks(DOCS / "integrations/custom-routers.md")
    files = {each.split()[1]: each for each in blocks if each.startswith("# templates/")}
    (routes,) = (read_documents(x.encode(), "")[0].value for x in blocks if "routes:\n  - {" in x)
    files["shop.yaml"] = routed(*routes["routes"])
    (deployment,), (route,) = (rendered(files, kind) for kind in ("Deployment", "HTTPProxy"))
    assert deployment["spec"]["template"]["spec"]["priorityClassName"] == "serving"
    backend = {"name": deployment["metadata"]["name"], "port": 80, "weight": 100}
    assert route["spec"] == {
        "virtualhost": {"fqdn": "shop.test", "tls": {"secretName": "shop"}},
        "routes": [{"services": [backend]}],
    }
