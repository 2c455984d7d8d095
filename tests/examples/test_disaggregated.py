"""The example with roles, under load, with two prefill pods to three decode pods."""

import json
import threading
from collections import Counter
from contextlib import suppress

from reconciler.core.errors import Unreachable
from reconciler.core.ownership import part_of, role_of
from tests.examples.test_releases import Files
from tests.support.project import SAFE_DRAIN, SHORT_DEADLINE, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests, is_ready, occupies

# The sandbox has no DNS, so the pods look a Service's name up in a file.
RESOLVER = """    import json, socket
    look_up = socket.getaddrinfo
    socket.getaddrinfo = lambda host, *rest: look_up(json.load(open({path!r}))[host], *rest)
"""


def keep_names(project, path):
    def follow():
        known = {}
        with suppress(Unreachable):  # once the sandbox has ended
            for event in project.api.watch(project.path("services") + "?timeoutSeconds=600"):
                known[event["object"]["metadata"]["name"]] = event["object"]["spec"]["clusterIP"]
                (draft := path.with_suffix(".new")).write_text(json.dumps(known))
                draft.replace(path)

    threading.Thread(target=follow, daemon=True).start()


def example(project):
    keep_names(project, names := project.folder / "names.json")
    files = Files("disaggregated")
    files.change("", "namespace: disaggregated", f"namespace: {project.namespace}")
    files.change("", "llm.test", project.host)
    files.change("", "replicas: 4", "replicas: 3")
    files.change("", "spec:\n  ports:", "spec:\n  policy: quick\n  ports:")
    files.change("", "  SOURCE: |\n", "  SOURCE: |\n" + RESOLVER.format(path=str(names)))
    return files


def by_role(pods, counts=occupies):
    return Counter(map(role_of, filter(counts, pods)))


def test_roles_roll_out_as_one_and_a_failure_of_one_rolls_both_back(project, gateway, subtests):
    files = example(project)
    rules = {"drain": SAFE_DRAIN, "stages": [{"traffic": 50, "pause": "1s"}]}
    project.origin.push(files | project.files(policy=policy(**rules)))
    project.start()
    v1 = project.reaches("llm", phase="Healthy", drainsBy="requests")["revision"]
    pods = project.watch_pods()

    with Requests(gateway, project.host, senders=6) as requests:
        files.change("", "llm-v1", "llm-v2")
        commit = project.origin.push(files)
        v2 = project.reaches("llm", commit=commit, phase="Healthy")["revision"]
        with subtests.test("half way, each revision has its share of each role"):
            half = next(each for each in project.statuses("llm") if each.get("gate") == "pause")
            assert (half["traffic"], half["newPods"]) == (50, {"decode": 1, "prefill": 1})
            assert half["oldPods"] == {"decode": 2, "prefill": 1}
            ready = (Counter(map(part_of, filter(is_ready, each))) for each in pods.states())
            shares = {f"{v1}-decode": 2, f"{v1}-prefill": 1, f"{v2}-decode": 1, f"{v2}-prefill": 1}
            assert shares in ready
        with subtests.test("a lost ServiceRollout is read back from the roles' objects"):
            before, path = project.pod_ids(), project.path("servicerollouts", "llm")
            lost = project.api.get(path)["metadata"]["uid"]
            project.api.delete(path)

            def is_back():
                found = project.api.get(path)
                return found and found["metadata"]["uid"] != lost and found.get("status")

            assert (eventually(is_back)["phase"], project.pod_ids()) == ("Healthy", before)

        prefill = "command: [python, -c, $(SOURCE)]\n              envFrom:"
        service = files["disaggregated/service.yaml"]
        files["disaggregated/service.yaml"] = service.replace(
            prefill, prefill.replace("$(SOURCE)", "exit(1)"), 1
        )
        hasty = policy(**rules, progressDeadline=SHORT_DEADLINE)
        project.origin.push(files | project.files(policy=hasty))
        project.reaches("llm", phase="RolledBack", stableRevision=v2, saying="(role prefill)")

    assert requests.answers.keys() == {
        f"200 prefill {model}, decode {model}" for model in ("llm-v1", "llm-v2")
    }, requests.answers
    states = list(pods.states())
    for role, count, most in (("prefill", 2, 3), ("decode", 3, 5)):
        assert max(by_role(each)[role] for each in states) <= most
        assert min(by_role(each, is_ready)[role] for each in states) == count
    eventually(lambda: project.names("deployments") == [f"llm-{v2}-decode", f"llm-{v2}-prefill"])
    assert by_role(project.pods()) == {"prefill": 2, "decode": 3}
