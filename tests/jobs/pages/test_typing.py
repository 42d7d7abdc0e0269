"""What is typed in a form means what it would in a job file, and errors are in the form's words."""

import pytest

from jobs.jobfile.reading import read
from jobs.models import Job
from jobs.operations.saving import save_jobs
from jobs.pages.editor.notations import TextPairs, ValuePairs
from tests.jobs.pages.conftest import ROOT, add_job, collapsed, errors_in, submit

EDIT = "/jobs/default/report/edit/"
WORDS = [
    *("3.10", "19.90", "4512e83", "1e3", "010", "-0", "7", "2.5", "1" * 120, "true", "True", "no"),
    *("null", "~", '"7"', "'it''s'", "1:30", "2027-01-02", "[1.10, a]", '{"a": 2.50}', "{a: 1}"),
]
AWKWARD = [
    *("", " ", '"abc"', '"a\\nb"', '""', "a\nb", " a", "'a'", "[a", "{{ a }}", "3.10", "null"),
    *("a # b", "*/5", "\x7f", "\u2028", "\u00a0a", "\U0001f600\n", '" a"', "\\", "\x85"),
]


@pytest.mark.parametrize("word", WORDS)
def test_a_value_is_read_as_in_a_job_file(browser, word):
    function = f"  python:\n    function: a.b\n    kwargs:\n      a: {word}"
    [job] = read(f"jobs:\n- name: report\n  params:\n    a: {word}\n{function}".encode(), "f").jobs
    add_job(python={"function": "a.b"})
    submit(browser, EDIT, {"params": f"a: {word}", "python-kwargs": f"a: {word}"})
    typed = Job.objects.get()
    save_jobs(ROOT, [job])
    assert repr(Job.objects.get().definition) == repr(typed.definition)


def test_a_header_keeps_its_quotes(browser):
    add_job()
    submit(browser, EDIT, {"http-headers": 'If-Match: "abc"\nVersion: 3.10'})
    assert Job.objects.get().spec.http.headers == {"If-Match": '"abc"', "Version": "3.10"}


@pytest.mark.parametrize("text", AWKWARD)
def test_any_text_comes_back_as_it_was_shown(text):
    for notation in (TextPairs(), ValuePairs(keep_spelling=True), ValuePairs(keep_spelling=False)):
        assert notation.read(notation.show({"a": text})) == {"a": text}
    nested = {"a": [text, {"b": text}]}
    assert ValuePairs(True).read(ValuePairs(True).show(nested)) == nested


def test_an_error_calls_another_field_by_its_label(browser):
    add_job(triggers=[{"every": "1h"}])
    typed = {"trigger-0-starts_at": "2040-01-02T00:00", "trigger-0-ends_at": "2040-01-01T00:00"}
    assert errors_in(submit(browser, EDIT, typed)) == {"trigger-0-ends_at": "is before “Starts at”"}
    refused = submit(browser, "/retention/", {"max_age": "100d"})
    assert "Must be at least “Keep runs for”, which is 100d." in refused.text


@pytest.mark.parametrize("url", ["/pools/", "/admin/jobs/pool/add/"])
def test_a_pools_errors_are_beside_their_fields(browser, url):
    refused = collapsed(submit(browser, url, {"name": "a/b", "size": "10,000"}))
    assert 'id="id_name_error">A name is one line with no /' in refused
    assert 'id="id_size_error">Must be a whole number, written in digits only.' in refused


def test_times_say_their_zone(browser):
    add_job(triggers=[{"at": "2040-01-01", "timezone": "Europe/Berlin"}])
    browser.cookies["tickwell_zone"] = "Asia%2FTokyo"
    assert browser.get(EDIT).text.count("<span data-zone>Europe/Berlin<") == 3
    assert browser.get("/tasks/new/").text.count("<span data-zone>Asia/Tokyo<") == 2
