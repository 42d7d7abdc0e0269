import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.models import Job, Role
from tests.jobs.pages.conftest import add_job, form_in, signed_in

IMPORT, EXPORT = "/jobs/-/import/", "/jobs/-/export/"
FILE = "jobs:\r\n- {name: été, retries: 2, http: {url: 'http://127.0.0.1:1/'}}\r\n"


def preview(browser, content=FILE, **options):
    file = SimpleUploadedFile("ours.yaml", content.encode("utf-8-sig"))
    return browser.post(IMPORT, {"file": file, **options})


def names():
    return {job.name for job in Job.objects.all()}


def test_an_upload_changes_nothing_until_its_preview_is_agreed_to(browser):
    add_job("été"), add_job("old")
    shown = preview(browser, prune="on")
    assert "1 changed, 1 deleted" in shown.text
    assert "<ins>+retries: 2</ins>" in shown.text
    assert names() == {"été", "old"}
    assert browser.post(IMPORT, form_in(shown)).status_code == 302
    assert Job.objects.get().spec.retries == 2


def test_a_job_added_after_the_preview_is_not_pruned_unseen(browser):
    shown = preview(browser, prune="on")
    add_job("newcomer")
    again = browser.post(IMPORT, form_in(shown))
    assert "default/newcomer" in again.text
    assert names() == {"newcomer"}


def test_a_mistake_is_shown_with_its_line(browser):
    assert "ours.yaml, line 2" in preview(browser, FILE.replace("retries", "retires")).text


def upload(name, text):
    return SimpleUploadedFile(name, text.encode())


def test_a_folder_and_variables_are_previewed_and_applied_as_one_change(browser):
    job = "jobs: [{name: '%s', pool: db, shell: {command: x}}]"
    folder = {
        "jobs/a/jobs.yaml": job % "${{ vars.A }}",
        "jobs/b/jobs.yaml": job % "${{ vars.B }}",
        "jobs/.github/ci.yml": "on: push",
        "jobs/staging.yaml": (values := "A: first\nB: replaced"),
    }
    form = {
        "file": upload("pools.yaml", "pools: {db: 1}"),
        "folder": [upload(*each) for each in folder.items()],
        "paths": json.dumps(list(folder)),
        "vars_file": upload("staging.yaml", values),
        "vars": "B=second\r\n\r\nC=unused\r\n",
    }

    shown = browser.post(IMPORT, form)
    assert "No file uses the variable C" in shown.text
    done = browser.post(IMPORT, form_in(shown), follow=True)

    assert "Applied 3 files: 3 created" in done.text
    assert dict(Job.objects.values_list("name", "file")) == {
        "first": "jobs/a/jobs.yaml",
        "second": "jobs/b/jobs.yaml",
    }


def test_an_upload_that_would_lose_a_file_or_has_none_is_refused(browser):
    namesakes = [upload("jobs.yaml", "jobs: []"), upload("jobs.yaml", FILE)]

    assert "two of the files are called" in browser.post(IMPORT, {"folder": namesakes}).text
    assert "choose a job file" in browser.post(IMPORT, {"folder": upload("a.txt", FILE)}).text
    assert "choose the files again" in browser.post(IMPORT, {"carried": "{"}).text
    assert "variable number 1 has no =" in preview(browser, vars="A").text


def test_both_editors_warn_of_a_job_that_came_from_a_file(browser):
    browser.post(IMPORT, form_in(browser.post(IMPORT, {"file": upload("<b>.yaml", FILE)})))
    applied, own = Job.objects.get(), add_job("own")

    for job in (applied, own):
        for path in (f"/jobs/{job}/edit/", f"/admin/jobs/job/{job.pk}/change/"):
            text = browser.get(path).text
            assert ("will undo an edit" in text) == (job == applied)
            assert ("comes from &lt;b&gt;.yaml" in text) == (job == applied)
    assert "From &lt;b&gt;.yaml" in browser.get(f"/jobs/{applied}/").text
    assert "will undo" not in browser.get(f"/jobs/-/new/?copy={applied}").text


def test_a_download_uploads_as_no_change(browser):
    add_job()
    download = browser.get(EXPORT)
    assert download["Content-Disposition"] == 'attachment; filename="jobs.yaml"'
    assert "Nothing to change" in preview(browser, download.text).text


@pytest.mark.django_db
def test_an_editor_of_one_group_downloads_only_that_group():
    add_job("ours", group="a"), add_job("theirs", group="b")
    text = signed_in(Role.EDITOR, "a").get(EXPORT).text
    assert ("ours" in text, "theirs" in text) == (True, False)
    assert signed_in(Role.EDITOR, "empty").get(EXPORT).status_code == 302
