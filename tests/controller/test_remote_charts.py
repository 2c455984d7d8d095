"""A chart from a registry, through an upgrade, a revert and an outage."""

import os

from tests.support.charts import helm_folder, scaffold
from tests.support.project import API, policy
from tests.support.registries import registry, unreliable
from tests.support.waiting import eventually


def chart(version, tag):
    """Each version has its own image, and its subchart a ConfigMap that is named after that."""
    files = {name.removeprefix("c/"): text for name, text in scaffold("c").items()}
    files["Chart.yaml"] = f"apiVersion: v2\nname: shop\nversion: {version}\nappVersion: {tag}\n"
    made = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: of-{tag}}}\n"
    return files | {
        "charts/sub/Chart.yaml": "apiVersion: v2\nname: sub\nversion: 0.1.0\n",
        "charts/sub/templates/a.yaml": made,
    }


def test_a_chart_from_a_registry_rolls_out_and_back_and_outlasts_an_outage(project, tmp_path):
    project.environment["PATH"] = f"{helm_folder()}{os.pathsep}{os.environ['PATH']}"

    def release(version):
        values = {"image": {"repository": "sandbox.local/app"}, "service": {"port": 8080}}
        spec = {"repository": link.url, "chart": "shop", "version": version, "values": values}
        return project.object("HelmChart", "shop", API, spec=spec)

    def maps():
        return [name for name in project.names("configmaps") if name.startswith("of-")]

    def runs(tag):
        eventually(lambda: project.ready() == [tag] and maps() == [f"of-{tag}"])
        return project.reaches(phase="Healthy")["revision"]

    with registry(tmp_path / "registry") as real, unreliable(real.port) as link:
        real.push(chart("1.0.0", "v1"))
        real.push(chart("1.1.0", "v2"))
        spec = {"workloadRef": {"name": "shop"}, "policy": "quick"}
        shop = project.object("Service", "shop", API, spec=spec)
        project.push(release=release("1.0.0"), shop=shop, policy=policy())
        loop = project.start()
        first = runs("v1")
        project.push(release=release("1.1.0"))
        assert runs("v2") != first
        project.origin.git("revert", "--no-edit", "HEAD")
        project.origin.git("push")
        runs("v1")
        project.reaches(phase="Healthy", revision=first)
        assert "Invalid" not in [each["phase"] for each in project.statuses()]

        project.stop(loop)
        pods, kept = project.pod_ids(), project.get("configmaps", "of-v1")["metadata"]["uid"]
        link.flows.clear()
        project.start("--cache", project.folder / "empty-cache")
        project.push(cart=project.service("v3", "cart", replicas=1, routes=[]))
        project.reaches("cart", phase="Healthy")

        link.is_down = True
        link.flows.set()
        project.reaches(saying="cannot fetch oci://")
        project.push(cart=None)
        eventually(lambda: project.pod_ids() == pods)

        link.is_down = False
        project.reaches(phase="Healthy", revision=first)
        assert project.pod_ids() == pods
        assert project.get("configmaps", "of-v1")["metadata"]["uid"] == kept
