import pytest

from jobs.models import Calendar
from tests.jobs.pages.conftest import form_in, submit


def excluded():
    return Calendar.objects.get().definition["exclude"]["yearly"]


@pytest.mark.parametrize("address", ["/calendars/{}/", "/admin/jobs/calendar/{}/change/"])
def test_someone_elses_save_is_overwritten_only_on_request(browser, address):
    submit(browser, "/calendars/new/", {"name": "days", "exclude-yearly": "01-01"})
    url = address.format(Calendar.objects.get().pk)
    mine = form_in(browser.get(url)) | {"exclude-yearly": "12-25"}
    submit(browser, url, {"exclude-yearly": "05-01"})

    warning = browser.post(url, mine)
    assert "someone else saved this calendar" in warning.text
    assert form_in(warning)["exclude-yearly"] == ["12-25"]
    browser.post(url, form_in(warning))
    assert excluded() == ["05-01"]

    theirs = form_in(browser.get(url))["version"]
    browser.post(url, form_in(warning) | {"overwrite": theirs})
    assert excluded() == ["12-25"]


def test_a_viewer_at_a_fixed_offset_sees_the_year(browser):
    browser.cookies["tickwell_zone"] = "Etc/GMT-3"

    shown = browser.post("/calendars/year/", {"exclude-weekdays": "sun", "year": 2027})

    assert "52 days excluded" in shown.text
