"""People are told of a year for which the `holidays` package has no data, or only some."""

from datetime import date

import holidays
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.schedules.public_holidays import _look_up
from tests.jobs.jobfile.files import apply
from tests.jobs.pages.conftest import collapsed, signed_in
from tests.jobs.schedules.building import calendar, timetable, utc
from tests.rig.api import Caller

THIS_YEAR = date.today().year
CALENDARS = "calendars: [{name: a, exclude: {holidays: PE}}, {name: b, base: a}]\n"


@pytest.fixture
def data_ends(db, monkeypatch):
    def in_year(year):
        monkeypatch.setattr(holidays.PE.get_entity(), "end_year", year)
        _look_up.cache_clear()

    yield in_year
    _look_up.cache_clear()


def warning(year):
    return f"holidays package lacks the holidays of PE for {year}"


def test_applying_warns_of_next_year_in_every_interface(data_ends, tmp_path, capsys, call):
    data_ends(THIS_YEAR)
    (path := tmp_path / "jobs.yaml").write_text(CALENDARS)
    upload = {"file": SimpleUploadedFile("jobs.yaml", CALENDARS.encode())}
    browser = signed_in()

    preview = browser.post("/jobs/-/import/", upload)
    call("apply", path)
    own, heir = Caller().post("apply", CALENDARS.encode()).json()["items"]

    assert f"Warning: calendar a: the {warning(THIS_YEAR + 1)}" in capsys.readouterr().err
    assert warning(THIS_YEAR + 1) in own["warnings"][0]
    assert own["warnings"] == heir["warnings"]
    assert warning(THIS_YEAR + 1) in collapsed(preview)
    assert warning(THIS_YEAR + 1) in collapsed(browser.get("/calendars/"))


def test_there_is_no_warning_while_the_data_lasts(data_ends):
    data_ends(THIS_YEAR + 1)

    changes = Caller().post("apply", CALENDARS.encode()).json()["items"]

    assert [change["warnings"] for change in changes] == [[], []]
    assert "lacks" not in signed_in().get("/").text


def test_applying_warns_of_a_later_year_in_which_a_job_is_next_due(db):
    job = "jobs: [{name: j, shell: {command: x}, triggers: [{at: 2150-12-25, calendar: b}]}]"
    apply(CALENDARS)

    [change] = Caller().post("apply", job.encode()).json()["items"]

    assert warning(2150) in change["warnings"][0]


def test_the_overview_tells_once_the_data_has_run_out(data_ends):
    data_ends(THIS_YEAR - 1)
    apply(CALENDARS)

    assert warning(THIS_YEAR) in signed_in().get("/").text


def test_a_calendars_page_tells_of_the_year_that_it_shows(db):
    def shown(year):
        form = {"exclude-holidays": "PE", "year": year}
        return collapsed(signed_in().post("/calendars/year/", form))

    assert warning(2150) in shown(2150)
    assert "lacks" not in shown(2050)


@pytest.mark.parametrize(("place", "year"), [("US", 2101), ("DE", 1980), ("IN", 2080)])
def test_a_preview_and_the_log_tell_of_a_year_with_no_data_or_only_some(place, year, caplog):
    table = timetable(calendar(holidays=place), cron="0 9 2 2 *")

    [(_, note)] = table.upcoming(utc(f"{year}-01-01"), 1)

    assert f"lacks the holidays of {place} for {year}" in note
    assert f"lacks the holidays of {place} for {year}" in caplog.text
