import re

import pytest

from jobs.converters.preview import next_times
from jobs.exceptions import Refusal
from jobs.jobfile.applying import apply_file
from tests.jobs.converters.converting import EVERY_CLASS, SAMPLES, Converted, utc
from tests.rig.jobs import ADMIN

XML = (SAMPLES / "jobs.xml").read_text()
JOB = "<job><name>{}</name><group>{}</group><job-class>a.B</job-class></job>"


def converted(text=XML, **options):
    return Converted("quartz-xml", text, **{"urls": EVERY_CLASS} | options)


def schedule(*elements):
    inside = "\n".join(elements)
    return f"<job-scheduling-data><schedule>\n{inside}\n</schedule></job-scheduling-data>"


def trigger(kind, name="t", **values):
    inside = "".join(f"<{(t := k.replace('_', '-'))}>{v}</{t}>" for k, v in values.items())
    return f"<trigger><{kind}><name>{name}</name><job-name>j</job-name>{inside}</{kind}></trigger>"


def with_trigger(kind, **values):
    return converted(schedule(JOB.format("j", ""), trigger(kind, **values)))


def test_a_job_keeps_its_triggers_data_and_settings(db):
    result = converted(timezone="Europe/Berlin")
    job = result["billing/invoices"]

    assert (job.recover, job.priority, job.overlap, job.paused) == (True, 8, "allow", False)
    assert job.description == "Rechnungen für Kunden\nquarterly: For the auditors"
    assert job.params == {"region": "emea", "batch": "010"}
    assert [(t.misfire, t.params) for t in job.triggers] == [
        ("skip", {}),
        ("run_once", {"region": "apac"}),
    ]
    assert job.triggers[0].starts_at == utc("2039-12-31 23:00")
    assert next_times(job, {}, utc("2030-01-01"), 3) == [
        utc("2040-01-02 01:00"),
        utc("2040-01-03 05:00"),
        utc("2040-01-09 01:00"),
    ]
    assert result["default/poll"].triggers[0].max_runs == 5
    assert len(apply_file(ADMIN, result.file)) == 2


def test_what_is_not_carried_over_is_reported_with_its_line():
    result = converted(XML.replace("<recover>", "<retries>3</retries><recover>"))

    assert result.left_out == {
        "line 4": "<delete-jobs-in-group> of * is never obeyed",
        "line 16": "<retries> has no meaning here",
        "line 71": "the file has no job DEFAULT.absent for stray",
    }
    assert "line 10: note: a job has one priority" in result.remarks
    assert "line 53: note: it started with the application" in result.remarks
    assert "line 61: note: all of its times have passed" in result.remarks


def test_a_class_is_paused_until_the_first_matching_url_is_given():
    urls = ["com.example.billing.*=http://127.0.0.1:1/a?b=c", "*Invoice*=http://127.0.0.1:1/"]
    invoices, poll = converted(urls=urls).jobs

    assert (invoices.paused, invoices.http.url) == (False, "http://127.0.0.1:1/a?b=c")
    assert poll.paused
    assert "com.example.PollJob needs an action" in poll.description


def dot_net(text):
    text = re.sub(
        r'xmlns="[^"]*"', 'xmlns="http://quartznet.sourceforge.net/JobSchedulingData"', text
    )
    text = text.replace("job-class", "job-type").replace("durability", "durable")
    return text.replace("MISFIRE_INSTRUCTION_DO_NOTHING", "DoNothing")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: text.replace("UTF-8", "windows-1252").encode("cp1252"),
        lambda text: text.replace("UTF-8", "ISO-8859-1"),
        lambda text: re.sub(r" xmlns=.*>", ">", text).partition("\n")[2],
        lambda text: re.sub(r"<(/?)(?=\w)", r"<\1q:", text).replace("xmlns=", "xmlns:q="),
        lambda text: text.replace(">emea<", ">\n  <![CDATA[emea]]><!-- or apac -->\n<"),
        dot_net,
    ],
    ids=["utf-8", "bom", "utf-16", "cp1252", "pasted", "bare", "prefixed", "cdata", ".NET"],
)
def test_a_file_gives_the_same_jobs_however_it_was_saved(saved):
    assert converted(saved(XML)).text == converted().text


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("PST", "America/Los_Angeles"),
        ("GMT-0300", "Etc/GMT+3"),
        ("W. Europe Standard Time", "Europe/Berlin"),
    ],
)
def test_zones_of_java_and_windows_are_read(name, zone):
    job = with_trigger("cron", cron_expression="0 0 9 * * ?", time_zone=name)["j"]

    assert (job.triggers[0].timezone, job.paused) == (zone, False)


@pytest.mark.parametrize(
    ("instruction", "repeats", "policy"),
    [
        ("IGNORE_MISFIRE_POLICY", 3, "run_all"),
        ("SMART_POLICY", 3, "run_once"),
        ("SMART_POLICY", -1, "skip"),
        ("FIRE_NOW", -1, "run_once"),
        ("RESCHEDULE_NOW_WITH_EXISTING_REPEAT_COUNT", -1, "run_once"),
        ("RESCHEDULE_NOW_WITH_REMAINING_REPEAT_COUNT", -1, "run_once"),
        ("RESCHEDULE_NEXT_WITH_REMAINING_COUNT", 3, "skip"),
        ("RESCHEDULE_NEXT_WITH_EXISTING_COUNT", 3, "skip"),
    ],
)
def test_a_simple_triggers_misfire_instruction_carries_over(instruction, repeats, policy):
    written = f"MISFIRE_INSTRUCTION_{instruction}"
    result = with_trigger(
        "simple", misfire_instruction=written, repeat_count=repeats, repeat_interval=1000
    )

    assert result["j"].triggers[0].misfire == policy
    assert ("started them afresh" in result.remarks) == ("_NOW_WITH" in instruction)


@pytest.mark.parametrize(
    ("kind", "values", "reason"),
    [
        ("cron", {"cron_expression": "0 0 0 1 JAN/3 ?"}, "Quartz ignores the step"),
        ("cron", {"cron_expression": "0 0 0 1W,15W * ?"}, "is left out"),
        ("cron", {"cron_expression": "0 0 0 * * ?", "calendar_name": "bank"}, "calendar bank"),
        ("cron", {"cron_expression": "0 0 0 * * ?", "time_zone": "GMT+1:07"}, "not a time zone"),
        ("cron", {"cron_expression": "0 0 0 * * ?", "priority": "high"}, "a whole number"),
        ("cron", {"misfire_instruction": "PANIC"}, "not a misfire instruction"),
        ("simple", {}, "as the application started"),
        ("simple", {"start_time": "01/02/2040"}, "the day or the month first"),
        ("simple", {"repeat_count": 1, "repeat_interval": 0}, "interval over 0"),
        ("simple", {"repeat_count": 1, "repeat_interval": 10**30}, "is left out"),
        ("lunar", {}, "not a kind of trigger"),
    ],
)
def test_a_job_whose_trigger_cannot_be_carried_over_is_paused(kind, values, reason):
    result = with_trigger(kind, **values)

    assert result["j"].paused
    assert reason in result["j"].description
    assert result.left_out.keys() <= {"line 3"}


def test_names_that_clash_or_are_not_allowed_are_changed_and_reported():
    jobs = [("x", "a"), ("x", "b"), ("in/out", "a"), ("y", "a"), ("y", "a")]
    result = converted(schedule(*(JOB.format(*job) for job in jobs)), group="all")

    assert [job.key for job in result.jobs] == ["all/a.x", "all/b.x", "all/in-out", "all/y"]
    assert "line 4: note: its name is taken or not allowed, so it is all/in-out" in result.remarks
    assert result.left_out == {"line 5": "y is defined again on line 6"}


def test_a_job_with_more_triggers_than_are_allowed_is_split():
    many = [trigger("simple", f"t{n}", start_time=f"{2100 + n}-01-01T00:00:00") for n in range(150)]
    result = converted(schedule(JOB.format("j", ""), *many))

    assert [(job.name, len(job.triggers)) for job in result.jobs] == [("j", 100), ("j-2", 50)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<quartz><job/></quartz>", "Quartz 1.x"),
        ('<!DOCTYPE quartz SYSTEM "absent.dtd"><quartz/>', "Quartz 1.x"),
        ("<beans/>", "The root is <beans>"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "has a DOCTYPE"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "absent.txt">]><a>&b;</a>', "has a DOCTYPE"),
        ("<a>" * 50, "nested more than 40 deep"),
        ("<a>\n</b>", "line 2: bad XML: mismatched tag"),
        (b"", "bad XML"),
        (b'<?xml version="1.0" encoding="nonsense"?><a/>', "Save it as UTF-8"),
    ],
)
def test_other_xml_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        converted(text)
