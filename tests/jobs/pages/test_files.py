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
