"""What is refused as a workflow is saved, and how a job file has one."""

import pytest

from jobs.actions.attempt import Failure
from jobs.actions.outputs import outputs_in_file, outputs_in_reply
from jobs.exceptions import Forbidden, Invalid
from jobs.jobfile.reading import read
from jobs.models import Role
from jobs.operations.access import Actor
from jobs.operations.saving import save_jobs
from jobs.specs.task import TaskSpec
from tests.jobs.workflows.driving import step
from tests.rig.jobs import spec

HOURLY = {"every": "1h"}
ONE_JOB = "defaults: {shell: {command: x}}\njobs:\n- name: j\n"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"steps": [step("a", needs="b"), step("b")]}, "steps[0].needs: these would wait for ever"),
        ({"steps": [step("a", needs="a")]}, "steps[0].needs: these would wait for ever: a → a"),
        (
            {"steps": [step("load"), step("b", needs="lod")]},
            "steps[1].needs: there is no step 'lod'; did",
        ),
        ({"steps": [step("a"), step("a")]}, "steps[1].name: another step is called a"),
        ({"steps": [step("a.b")]}, "steps[0].name: a step's name has"),
        ({"steps": [step("a", when="failure")]}, "steps[0].when: it needs no step"),
        ({"steps": [step(f"s{n}") for n in range(201)]}, "steps: "),
        ({"steps": [step("a")], "shell": "x"}, "shell: a job with steps has none of its own"),
        ({"steps": [step("a")], "for_each": 2}, "for_each: a job with steps has none"),
        ({"steps": [step("a", pool="p")], "pool": "p"}, "steps[0].pool: the whole job holds"),
        (
            {"steps": [step("a"), step("b", needs=[], http="http://h/${{ steps.a.x }}")]},
            "steps[1].http.url: b does not wait for a: add it to needs",
        ),
        (
            {"steps": [step("a", for_each="${{ steps.z.x }}")]},
            "steps[0].for_each: there is no step",
        ),
        (
            {"steps": [step("a"), step("b", shell="x ${{ steps.a.x }}")]},
            "steps[1].shell.command: a command is never filled in: put the placeholder in env",
        ),
        ({"steps": [step("a", http="http://h/${{ steps.a }}")]}, "steps[0].http.url: this place"),
        ({"http": "http://h/${{ steps.a.x }}"}, "http.url: this job has no steps"),
        ({"http": "http://h/${{ item }}"}, "http.url: there is no item without for_each"),
        ({"for_each": 2, "shell": "x ${{ item }}"}, "shell.command: a command is never filled in"),
        ({"at_once": 2}, "at_once: needs for_each"),
        ({"for_each": 10_001}, "for_each: can have up to 10,000 items"),
        ({"for_each": []}, "for_each: needs at least one item"),
        ({"for_each": "a, b"}, "for_each: must be a list, a number, nodes, or a placeholder"),
        ({"for_each": "${{ secrets.LIST }}"}, "for_each: must be a list"),
        ({"http": "http://h/${{ last.x }}", "overlap": "allow"}, "http.url: with overlap: allow"),
        ({"http": "http://h/${{ last.x }}", "triggers": [HOURLY]}, "http.url: params has no 'x'"),
        ({"http": "http://h/${{ after.x }}", "triggers": [HOURLY]}, "http.url: params has no 'x'"),
        (
            {"for_each": ["h"], "http": {"url": "http://${{ item }}/", "body": "${{ secrets.K }}"}},
            "http.url: a param can't choose the host of a call that has a secret, nor can",
        ),
    ],
)
def test_a_definition_that_could_not_work_is_refused_at_its_place(settings, problem):
    with pytest.raises(Invalid) as refusal:
        spec(**settings)

    assert str(refusal.value).startswith(problem)


def test_a_command_of_a_plain_job_may_still_print_another_tools_placeholder():
    assert spec(shell="echo '${{ steps.build.outputs.tag }}'").shell


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("for_each:", "line 4: job j: for_each: is empty"),
        ("steps:", "line 4: job j: steps: is empty"),
        ("steps:\n  - name: a\n    for_each:", "line 6: job j: steps[0].for_each: is"),
        ("steps:\n  - name: a\n    needs:", "line 6: job j: steps[0].needs: is empty"),
    ],
)
def test_a_key_that_decides_what_runs_may_not_be_left_empty_in_a_file(written, problem):
    with pytest.raises(Invalid) as refusal:
        read(f"{ONE_JOB}  {written}\n".encode(), "jobs.yaml")
    assert problem in str(refusal.value)


def test_a_task_has_no_steps_or_watermarks_to_refer_to():
    with pytest.raises(Invalid, match=r"only a job has last\.x"):
        TaskSpec.parse({"at": "2100-01-01", "http": {"url": "http://h/${{ last.x }}"}})


def test_saving_needs_the_role_of_the_most_demanding_step(db):
    editor, call = Actor("ed", "tests", ((Role.EDITOR, ""),)), step("call", http="http://h/")

    save_jobs(editor, [spec(steps=[call])])
    with pytest.raises(Forbidden, match="admin role"):
        save_jobs(editor, [spec(steps=[call, step("command")])])


@pytest.mark.parametrize(
    ("content", "outputs"),
    [
        (b"", None),
        (b"rows=10\nname= a=b \n\nrows=11", {"rows": "11", "name": " a=b "}),
        (b"\xef\xbb\xbfrows=10\r\ncity=Z\xc3\xbcrich\r\n", {"rows": "10", "city": "Zürich"}),
        (b'\xef\xbb\xbf\n {"rows": 10,\r\n "ids": [1]}\n', {"rows": 10, "ids": [1]}),
    ],
)
def test_the_outputs_file_as_programs_write_it(content, outputs):
    assert outputs_in_file(content) == outputs


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"rows=1\nand more", "line 2 of .* is not NAME=value"),
        (b'{"a": 1}\n{"b": 2}', "is not a JSON object"),
        (b"city=Z\xfcrich", "lines of UTF-8"),
        (b"x=" + b"x" * 2**18, "its outputs are over 256 KiB"),
    ],
    ids=range(4),
)
def test_one_that_cannot_be_read_whole_is_a_failure(content, reason):
    with pytest.raises(Failure, match=reason):
        outputs_in_file(content)


def test_only_a_reply_that_is_a_json_object_has_outputs():
    assert [*map(outputs_in_reply, [b"ok", b"[1]", b"{no", b' {"a": 1}'])] == [None] * 3 + [
        {"a": 1}
    ]
