"""The steps that open docs/dashboard.md."""

import re

from playwright.sync_api import expect

from tests.rig.jobs import outcome
from tests.rig.manual import DOCS


def test_the_words_in_bold_lead_from_a_failure_to_its_retry(page, nodes):
    steps = re.findall(r"^\d\. .*", (DOCS / "dashboard.md").read_text(), re.MULTILINE)
    *links, button = re.findall(r"\*\*(.*?)\*\*", "".join(steps))
    nodes.start("a")
    fails_once = 'echo "printed by $TICKWELL_ATTEMPT"; ((TICKWELL_ATTEMPT > 1))'
    run = outcome("report", group="billing", shell=fails_once)

    for name in links:
        before = page.url
        page.get_by_role("link", name=name).first.click()
        expect(page).not_to_have_url(before)
    expect(page).to_have_url(re.compile(f"/runs/{run.pk}/$"))
    expect(page.locator("#printed")).to_contain_text("printed by 1")
    page.get_by_role("button", name=button).click()

    expect(page.locator("#printed")).to_contain_text("printed by 2")
