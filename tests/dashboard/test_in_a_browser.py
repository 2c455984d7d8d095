import re
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from reconciler.analysis.run import Measurement
from reconciler.analysis.verdict import AnalysisResult
from reconciler.controller.events import ObjectEvent, StatusEvent
from reconciler.controller.settings import Settings
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.dashboard.live_view import ControllerSummary
from reconciler.dashboard.records import Records
from reconciler.git.remote import Remote
from reconciler.status.objects import ObjectStatus
from tests.support.api_proxy import ApiProxy, refusal
from tests.support.browser import chromium, tab
from tests.support.commands import Site, service
from tests.support.dashboards import Fed, event, fetch, measured, measuring
from tests.support.project import policy
from tests.support.waiting import eventually

pytestmark = [pytest.mark.xdist_group("one browser"), pytest.mark.slow]

HOSTILE = "<img src=//elsewhere.test/x onerror=alert(1)></p><script>alert(1)</script>&amp;"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with tab(browser) as page:
        yield page


@pytest.fixture
def fed():
    with Fed() as fed:
        yield fed


def test_a_real_rollout_is_followed_live_and_its_course_outlasts_a_restart(project, page):
    secret = "kept-from-every-page"
    config = project.object("Secret", "keys", stringData={"key": secret})
    stages = [{"traffic": 50, "approval": True}]
    versions = [project.service(v, env={"TOKEN": secret}) for v in ("v1", "v2")]
    project.push("Open the shop", policy=policy(stages=stages), keys=config, shop=versions[0])
    loop = project.start("--dashboard", "127.0.0.1:0")
    url = eventually(lambda: re.search(r"dashboard.*(http://\S+/)", project.log))[1]
    name = f"{project.namespace}/shop"
    page.goto(url)
    expect(page.get_by_role("option")).to_contain_text(f"{name}Healthy")

    commit = project.push(f"Release {HOSTILE}", shop=versions[1])
    page.get_by_role("option").click()
    expect(page.locator(".commands code").first).to_have_text(f"reconciler approve {name}")
    expect(page.locator("[aria-current=step] .holds")).to_have_text("approval")
    expect(page.locator(".revision")).to_contain_text(["new50%1/1 ready", "stable50%1/1 ready"])
    expect(page.locator(".legend")).to_contain_text("50% traffic1 new1 old0 terminating3 budget")
    expect(page.locator("#course")).not_to_contain_text("From Git")
    releases = page.locator("#history tbody tr")
    expect(releases).to_contain_text([f"Waiting{commit[:10]} Release {HOSTILE}Test Author", "Open"])
    for path in ("", f"/{name}", f"/{name}/history"):
        status, _, text = fetch(url, f"api/services{path}")
        assert (status, secret in text, project.origin.url in text) == (200, False, False)

    project.steer("approve")
    expect(releases.first).to_contain_text("Healthy")
    project.stop(loop)
    expect(page.locator("#notices")).to_contain_text("The connection to the controller is lost")
    project.push(broken="kind: [")
    project.start("--dashboard", urlsplit(url).netloc)
    expect(page.locator("#notices")).to_contain_text("broken.yaml:1")
    expect(page.locator("#course")).to_contain_text("From Git")
    expect(page.locator(".legend")).to_contain_text("100% traffic2 new0 old3 budget")
    for _ in project.statuses():
        page.locator("#chart").press("ArrowLeft")
    expect(page.locator(".legend")).to_contain_text("0% traffic1 new2 old")


def test_an_outage_of_the_cluster_leaves_the_last_known_state_with_its_cause(project, page):
    proxy = ApiProxy.before(project)
    project.deploy("--dashboard", "127.0.0.1:0", shop=project.service("v1"), policy=policy())
    page.goto(re.search(r"dashboard.*(http://\S+/)", project.log)[1])
    expect(page.get_by_role("option")).to_contain_text("Healthy2/2")

    proxy.handle = lambda call: refusal(503, "etcd is away")
    expect(page.locator("#link")).to_have_text("No cluster")
    page.reload()
    told = re.compile(r"etcd is away.*last known state, from \d+s ago")
    expect(page.get_by_role("alert")).to_have_text(told)
    expect(page.get_by_role("option")).to_contain_text("Healthy2/2")

    proxy.handle = lambda call: call.forward()
    expect(page.locator("#link")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_process_that_does_not_lead_shows_what_git_knows(tmp_path, page):
    site = Site(tmp_path)
    remote, v1 = Remote(site.url), site.release({"shop.yaml": service()})
    with Fed(Records(Settings(remote, remote, site.cache, owner=""))) as fed:
        fed.stands = None
        page.goto(fed.url)
        expect(page.locator("#nothing")).to_have_text("The services are not known yet.")
        expect(page.locator("#group-failing")).to_have_text("Failing?")
        expect(page.locator("#link")).to_have_text("Starting")

        site.record("Healthy", v1, key=ServiceKey("shop", "theirs"), path="elsewhere")
        site.record("Degraded", v1, v1, replicas=4)
        fed.bus.leader = "loop-b"
        expect(page.get_by_role("option")).to_have_text([re.compile(r"shop/shopDegraded\?/4")])
        expect(page.locator("#group-failing")).to_have_text("Failing1")
        expect(page.get_by_role("alert")).to_have_text(re.compile(r"loop-b.*recorded \d+s ago"))
        page.get_by_role("option").click()
        expect(page.locator("#history tbody tr")).to_contain_text("Degraded")


def test_ten_thousand_services_by_keyboard(fed, page):
    well = event("a/well")
    fed.tell(*(replace(well, key=ServiceKey("shop", f"s{n:04}")) for n in range(10_000)))
    fed.tell(event("shop/s7000", "Waiting", stage=2, gate="approval"))
    page.goto(fed.url)
    chosen, keys = page.get_by_role("option", selected=True), page.keyboard
    expect(page.locator("#group-")).to_have_text("All10,000")
    expect(chosen).to_contain_text("shop/s7000Waiting2 of 350%")

    keys.press("End")
    expect(chosen).to_contain_text("s9999")
    expect(chosen).to_be_in_viewport()
    assert page.get_by_role("option").count() < 100
    keys.press("ArrowUp")
    keys.press("Enter")
    expect(page.locator("h1")).to_have_text("shop/s9998")
    keys.press("Escape")
    expect(chosen).to_contain_text("s9998")
    expect(chosen).to_be_in_viewport()

    keys.press("Home")
    expect(chosen).to_contain_text("s7000")
    keys.press("ArrowDown")
    fed.tell(event("shop/s5000", "Failed"))
    expect(page.get_by_role("option").first).to_contain_text("s5000Failed")
    expect(chosen).to_contain_text("s0000")  # the cursor stays with its service

    keys.type("/s1234")
    keys.press("Enter")  # before the search has been answered
    expect(page.locator("h1")).to_have_text("shop/s1234")
    keys.press("/")
    expect(page.locator("#search")).to_be_focused()
    expect(page.locator("#search")).to_have_value("s1234")
    keys.type("none")
    expect(page.locator("#nothing")).to_have_text("No service matches.")
    keys.press("Escape")
    page.locator("#group-held").press("Enter")
    expect(page.get_by_role("option")).to_have_text([re.compile("s7000")])
    page.reload()
    expect(page.get_by_role("option")).to_have_text([re.compile("s7000")])


def test_other_peoples_text_stays_text_in_light_and_dark(fed, page):
    template = {"spec": {"containers": [{"image": HOSTILE}]}}
    odd = measuring(HOSTILE).but(template=template, policy_name=HOSTILE)
    waiting = event("a/shop", "Waiting", of=odd, stage=1, gate="analysis", message=HOSTILE)
    fed.stands = replace(fed.stands, problems=(HOSTILE,), problem_count=3, outages=(HOSTILE,))
    fed.tell(measured(waiting, Measurement(AnalysisResult.SUCCESSFUL, 2, HOSTILE)))
    page.goto(fed.url)
    expect(page.locator("#notices li")).to_have_text([HOSTILE, "and 2 more"])
    page.get_by_role("option").filter(has_text=HOSTILE).click()
    expect(page.locator(".message")).to_have_text(HOSTILE)
    expect(page.locator("dd").first).to_have_text(HOSTILE)
    expect(page.locator("#evidence code")).to_have_text(["result < 0.5", HOSTILE])
    expect(page.locator("main img, main script, #notices img")).to_have_count(0)

    for scheme, colour in {"light": "rgb(245, 246, 248)", "dark": "rgb(16, 19, 23)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)

    fed.tell(StatusEvent(ServiceKey("a", "shop"), None))
    expect(page.locator("#summary")).to_contain_text("knows no service of this name")
    fed.stands = ControllerSummary(leader="loop-b")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("standby.*loop-b"))


def test_plain_objects_are_listed_among_the_services_and_their_words_are_text(fed, page):
    def plain(key, phase, message="its pods are ready"):
        status = ObjectStatus(phase=phase, message=message, time="2026-01-02T03:04:05Z")
        return ObjectEvent(ObjectKey(*key), status)

    widget = plain(("example.test", "Widget", "", "one"), "Failed", HOSTILE)
    fed.tell(event("shop/db"), event("shop/shop", "Waiting", stage=2, gate="approval"))
    fed.tell_objects(plain(("apps", "StatefulSet", "shop", "db"), "Healthy"), widget)
    page.goto(fed.url)
    names = ["one WidgetFailed", "shop/shopWaiting", "shop/dbHealthy", "shop/db StatefulSetHealthy"]
    expect(page.get_by_role("option")).to_contain_text(names)
    page.get_by_role("option").first.click()
    expect(page.locator(".message")).to_have_text(HOSTILE)
    fed.tell_objects(replace(widget, status=None))
    expect(page.locator("#summary")).to_contain_text("knows no object")
    page.keyboard.press("Escape")
    page.get_by_role("option").filter(has_text="StatefulSet").click()
    expect(page.locator("#summary")).to_contain_text("workloadRef gives it stages")
