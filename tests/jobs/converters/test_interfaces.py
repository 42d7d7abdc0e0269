"""The page and the API."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.models import AuditEntry, Job, Role
from tests.jobs.converters.converting import SAMPLES, Converted
from tests.jobs.pages.conftest import form_in, signed_in
from tests.rig.api import Caller

pytestmark = pytest.mark.django_db

PAGE = "/jobs/-/import/convert/"
XML = (SAMPLES / "jobs.xml").read_bytes()


def preview(client, **values):
    return client.post(PAGE, form_in(client.get(PAGE)) | {"timezone": "UTC"} | values)


def confirm(client, shown, **changed):
    return client.post(PAGE, form_in(shown) | {"agreed": shown.context["fingerprint"]} | changed)


@pytest.mark.parametrize(
    "changed", [{"paused": "on"}, {"group": "moved"}, {"timezone": "Asia/Tokyo"}]
)
def test_an_option_changed_after_the_preview_is_previewed_before_it_is_saved(changed):
    client = signed_in()
    again = confirm(client, preview(client, text="0 9 * * * report"), **changed)
    assert "Nothing was saved yet" in again.text
    assert not Job.objects.exists()

    confirm(client, again)

    job = Job.objects.get()
    saved = {"paused": job.paused and "on", "group": job.group}
    assert changed.items() <= (saved | {"timezone": job.spec.triggers[0].timezone}).items()


def test_a_line_that_is_left_out_is_explained_in_the_forms_words():
    [remark, *_] = preview(signed_in(), text="61 * * * * report\n@daily a").context["remarks"]
    assert remark.text.startswith("Trigger 1, Cron expression: ")


def test_a_pasted_crontab_is_saved_only_when_its_preview_is_confirmed():
    client = signed_in()
    shown = preview(client, text="# <b>Leap</b>\r\n0 9 29 2 * echo <i>\r\nnonsense", node="a")

    assert "29 Feb" in shown.text
    assert "Line 3" in shown.text
    assert "&lt;b&gt;Leap" in shown.text
    assert "echo <i>" not in shown.text
    assert not Job.objects.exists()

    confirm(client, shown)

    job = Job.objects.get()
    assert (job.spec.shell.command, job.nodes) == ("echo <i>", ["a"])
    assert AuditEntry.objects.get(job=job).interface == "browser"
    assert "Replaces a job" in preview(client, text="0 8 * * * echo <i>").text


def test_an_uploaded_file_is_kept_through_a_mistake_and_a_second_preview():
    client, upload = signed_in(), SimpleUploadedFile("crontab", "@daily echo Zoë".encode("utf-16"))
    wrong = preview(client, file=upload, timezone="Berlin")

    again = client.post(PAGE, form_in(wrong) | {"timezone": "UTC", "group": "moved"})

    assert "The file that you uploaded is used" in wrong.text
    assert [(job.group, job.shell.command) for job, *_ in again.context["jobs"]] == [
        ("moved", "echo Zoë")
    ]
    pasted = client.post(PAGE, form_in(wrong) | {"timezone": "UTC", "text": "@daily other"})
    assert [job.shell.command for job, *_ in pasted.context["jobs"]] == ["other"]


def test_an_editor_moves_in_quartz_jobs_but_no_commands():
    editor = signed_in(Role.EDITOR, "mine")
    upload = SimpleUploadedFile("jobs.xml", XML)

    confirm(editor, preview(editor, kind="quartz-xml", file=upload, group="mine"))
    refused = preview(editor, text="@daily tidy", group="mine")
    confirm(editor, refused)

    assert "needs the admin role" in refused.text
    assert sorted(map(str, Job.objects.all())) == ["mine/invoices", "mine/poll"]
    assert signed_in(Role.OPERATOR).get(PAGE).status_code == 403


@pytest.mark.parametrize(
    ("values", "field", "cause"),
    [
        ({}, "text", "Either paste"),
        ({"text": "@daily a", "timezone": "Berlin"}, "timezone", "Europe/Berlin"),
        ({"text": "@daily a", "urls": "a.B"}, "urls", "CLASS=URL"),
        ({"text": "<quartz/>", "kind": "quartz-xml"}, "text", "Quartz 1.x"),
        ({"text": "dbname=absent", "kind": "quartz-db"}, "kind", "valid choice"),
    ],
)
def test_a_mistake_is_shown_on_its_field(values, field, cause):
    assert cause in preview(signed_in(), **values).context["form"].errors[field][0]


def test_the_api_gives_a_file_for_apply_and_saves_nothing():
    api = Caller("editor")

    reply = api.post("convert/quartz-xml?group=moved&urls=*Poll*=http://127.0.0.1:1/", XML).json()

    assert not Job.objects.exists()
    assert {"line 4", "line 71"} == {
        r["place"] for r in reply["remarks"] if r["kind"] == "left out"
    }
    assert api.post("apply", reply["job_file"].encode()).status_code == 200
    states = {str(job): job.paused for job in Job.objects.all()}
    assert states == {"moved/invoices": True, "moved/poll": False}


@pytest.mark.parametrize(
    ("role", "path", "body", "status"),
    [
        ("operator", "crontab", b"@daily a", 403),
        ("admin", "quartz-db", b"dbname=absent", 404),
        ("admin", "crontab?timezone=Mars", b"@daily a", 422),
        ("admin", "quartz-xml", b"@daily a", 400),
        ("admin", "crontab", b"#" * 5_000_000, 413),
    ],
    ids=["role", "database", "option", "unreadable", "large"],
)
def test_the_api_refuses(role, path, body, status):
    assert Caller(role).post(f"convert/{path}", body).status_code == status


def test_a_line_that_was_left_out_is_quoted_on_the_page_in_the_api_and_in_the_remarks():
    bad, long = "61 * * * *  backup <all>", "x" * 400
    source = f"0 9 * * * true\n{bad}\n{long}\n"

    page = preview(signed_in(), text=source)
    remarks = Caller().post("convert/crontab", source.encode()).json()["remarks"]

    assert "61 * * * *  backup &lt;all&gt;</code>" in page.text
    assert [r["quote"] for r in remarks if r["kind"] == "left out"] == [bad, long[:300] + "…"]
    assert f"\n    {bad}\n" in Converted("crontab", source).remarks


@pytest.mark.parametrize("kind", ["django-q", "celery-beat"])
def test_a_projects_dump_moves_in_through_the_page_the_api_and_the_command(kind, tickwell):
    dump, client, api = (SAMPLES / f"{kind}.json").read_text(), signed_in(), Caller()
    api.put("apps/shop", {"interpreter": "bin/python", "cwd": "/srv/shop"})
    assert "Is required" in preview(client, kind=kind, text=dump).context["form"].errors["app"][0]
    assert api.post(f"convert/{kind}", dump.encode()).status_code == 422

    confirm(client, preview(client, kind=kind, text=dump, app="shop"))

    assert Job.objects.get(name="Zoë's digest").spec.python.args == [1, "é"]
    job_file = api.post(f"convert/{kind}?app=shop&timezone=UTC", dump.encode()).json()["job_file"]
    printed = tickwell("convert", kind, "-", "--app", "shop", "--timezone", "UTC", input=dump)
    assert printed.stdout == job_file
    assert "2 unchanged" in tickwell("apply", "-", input=job_file).stdout
