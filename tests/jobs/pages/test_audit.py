import re

import pytest

from jobs.models import Role
from tests.jobs.pages.conftest import signed_in
from tests.rig.jobs import outcome, save, save_all, spec, start

pytestmark = pytest.mark.django_db
URL = "http://127.0.0.1:1/"


@pytest.mark.parametrize("page", ["/audit/", "/jobs/default/job/"])
def test_a_change_is_shown_with_its_difference(page):
    save(retries=1)
    start(save(retries=2, description="<b>"), triggers="a param of any name")
    text = signed_in(Role.VIEWER).get(page).text
    assert "<del>-retries: 1</del>" in text
    assert "<ins>+description: &lt;b&gt;</ins>" in text
    assert "<b>tester</b> ran" in text


def test_a_changed_credential_is_shown_only_to_an_editor():
    for key in ("first-key", "second-key"):
        save(http={"url": URL, "headers": {"X-Key": key}})
    as_operator = signed_in(Role.OPERATOR).get("/audit/").text
    assert "Only a hidden value changed" in as_operator
    assert not re.search("first-key|second-key", as_operator)
    assert "second-key" in signed_in(Role.EDITOR).get("/audit/").text


def test_older_entries_are_on_the_next_page_with_the_same_filter(browser):
    save_all(spec(f"job-{number}") for number in range(60))
    first = browser.get("/audit/?by=tester").text
    older = re.search(r'href="(\?by=tester&amp;cursor=[^"]+)"', first)[1].replace("&amp;", "&")
    both = first + browser.get(f"/audit/{older}").text
    assert len(set(re.findall(r'id="change-\d+"', both))) == 60


@pytest.mark.django_db(transaction=True)
def test_a_reason_that_quotes_a_url_is_stored_without_its_credential(nodes):
    nodes.start("a")
    run = outcome(python={"function": "builtins.float", "args": [f"{URL}?key=typed"]})
    assert f"{URL}?key=••••••" in run.reason
