from playwright.sync_api import expect

from jobs.models import Job
from tests.browser.conftest import serious_findings
from tests.jobs.jobfile.files import write

JOB = "jobs: [{name: %s, http: {url: 'http://${{ vars.HOST }}/'}}]"


def test_a_folder_is_applied_with_variables_and_the_editor_then_warns(page, tmp_path):
    write(
        tmp_path,
        {
            "repository/billing/jobs.yaml": JOB % "report",
            "repository/chores_that_nobody_has_found_a_short_name_for/jobs.yaml": JOB % "tidy",
            "repository/.github/ci.yml": "on: push",
            **{f"repository/.git/objects/{number}": "" for number in range(600)},
            "staging.yaml": "HOST: staging.test",
        },
    )
    page.goto("/jobs/-/import/")
    page.get_by_label("Or a folder").set_input_files(tmp_path / "repository")
    page.get_by_label("A file of variables").set_input_files(tmp_path / "staging.yaml")
    assert serious_findings(page) == []
    page.get_by_role("button", name="Preview").click()

    expect(page.get_by_text("url: http://staging.test/")).to_have_count(2)
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("Applied 2 files: 2 created")).to_be_visible()

    page.goto("/jobs/default/tidy/edit/")
    expect(page.locator("#from-file")).to_contain_text("comes from repository/chores_")
    assert serious_findings(page) == []
    assert Job.objects.count() == 2

    page.set_viewport_size({"width": 390, "height": 760})
    page.goto("/jobs/default/tidy/")
    origin = page.get_by_text("From repository/chores_").bounding_box()
    assert origin["x"] + origin["width"] <= 390
