import json
from textwrap import dedent

import pytest

from jobs.exceptions import Invalid, Refusal
from jobs.jobfile.exporting import export, exported
from jobs.jobfile.inputs import Inputs, assigned
from jobs.jobfile.reading import read_all
from jobs.specs.job import JobSpec
from tests.jobs.jobfile.files import apply
from tests.rig.jobs import ADMIN, save

EVERY_STYLE = """\
    jobs:
      - name: a
        http:
          url: http://127.0.0.1/
          json:
            plain: ${{ vars.X }}
            double: "${{vars.X}}"
            single: '${{ vars.X }}'
            flow: ["${{ vars.X }}"]
            block: |-
              ${{ vars.X }}
"""


def filled(text, *vars_files, **values):
    files = {
        f"v{n}": each if isinstance(each, bytes) else each.encode()
        for n, each in enumerate(vars_files, 1)
    }
    return read_all(Inputs({"f": dedent(text).encode()}, files, values))


def refusal(*arguments, **values):
    with pytest.raises(Invalid) as caught:
        filled(*arguments, **values)
    return str(caught.value)


def described(description):
    return json.dumps(
        {"jobs": [{"name": "a", "description": description, "shell": {"command": "x"}}]}
    )


@pytest.mark.parametrize(
    "value",
    [
        "x\n  - name: evil\n    shell: {command: id}",
        *('"}, "shell": {"', "a: b # c", "[1, 2]", "*anchor", "&a b", "!tag x", "---", "it's"),
        *("", " ", "null", "~", "true", "007", "1.10", "\\n \\1 \\g<0>", "Łódź\u00a0😀"),
    ],
)
def test_a_value_stays_the_text_that_it_is_wherever_it_goes(value):
    [job] = filled(EVERY_STYLE, X=value).jobs

    expected = dict.fromkeys(["plain", "double", "single", "block"], value) | {"flow": [value]}
    assert job.definition["http"]["json"] == expected


def test_a_setting_reads_its_number_flag_or_time_from_a_variable():
    file = filled(
        """
        defaults: {group: "${{ vars.ENV }}", timezone: "${{ vars.ZONE }}"}
        pools: {db: "${{ vars.N }}"}
        jobs:
          - name: a
            http: {url: "http://${{ vars.ENV }}.test/${{ params.p }}"}
            params: {p: 1}
            retries: ${{ vars.N }}
            for_each: ${{ vars.N }}
            paused: ${{ vars.OFF }}
            triggers: [{cron: "${{ vars.CRON }}"}]
        """,
        "ENV: staging\nZONE: Asia/Tokyo\nN: 3\nOFF: true\nCRON: '*/5 * * * *'",
    )
    [job] = file.jobs

    assert (job.key, job.retries, job.paused, job.for_each) == ("staging/a", 3, True, 3)
    assert job.http.url == "http://staging.test/${{ params.p }}"
    assert (job.triggers[0].timezone, file.pools["db"].size) == ("Asia/Tokyo", 3)
    assert job.definition["triggers"][0]["cron"] == "*/5 * * * *"


def test_a_later_file_and_then_a_single_variable_go_on_top():
    text = described("${{ vars.A }}${{ vars.B }}${{ vars.C }}")

    assert filled(text, "A: 1\nB: 1\nC: 1", '{"B": 2, "C": 2}', C="3").jobs[0].description == "123"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_variables_keeps_each_spelling(encoding):
    values = "# Staging\r\nA: no\r\nB: 1.10\r\nC: 010\r\nD: été\r\nE: ''\r\n".encode(encoding)
    text = described("|".join(f"${{{{ vars.{name} }}}}" for name in "ABCDE"))

    assert filled(text, values).jobs[0].description == "no|1.10|010|été|"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("${{ vars.A }}", {"A": "${{ secrets.KEY }}"}),
        ("${{ vars.A }}", {"A": "${{ vars.A }}"}),
        ("${{ vars.A }}${{ vars.B }}", {"A": "$", "B": "{{ secrets.KEY }}"}),
        ("${{ vars.A }}{ secrets.KEY }}", {"A": "${"}),
    ],
)
def test_a_value_never_becomes_a_placeholder(text, values):
    assert "would add a placeholder" in refusal(described(text), **values)


@pytest.mark.parametrize(
    "text",
    [
        "jobs: [{name: a, shell: {command: 'echo ${{ vars.A }}'}}]",
        "defaults: {shell: {command: 'echo ${{ vars.A }}'}}\njobs: [{name: a}]",
        "x-: &c 'echo ${{ vars.A }}'\njobs: [{name: a, steps: [{name: s, shell: {command: *c}}]}]",
    ],
)
def test_a_value_never_becomes_a_shells_syntax(text):
    [(_, action)] = filled(text, A="--to=été@host:/srv/a_b now").jobs[0].actions

    assert action.command == "echo --to=été@host:/srv/a_b now"
    for value in ("a; id", "$(id)", "`id`", "a\n", "a|b", "a'", "a>b", "*"):
        assert "pass this one in env" in refusal(text, A=value)


@pytest.mark.parametrize(
    "action",
    [
        "shell: {command: 'TAG=${{ vars.A }} make'}",
        "shell: {command: 'rm -r /srv/cache/${{ vars.A }}'}",
        "shell: {command: make, program: 'env TAG=${{ vars.A }} bash'}",
        "python: {app: shop, manage: 'purge --tag=${{ vars.A }}'}",
    ],
)
def test_a_value_never_splits_a_word_of_a_command_line(action):
    text = f"jobs: [{{name: a, {action}}}]"

    assert filled(text, A="v1.2").jobs
    for value in ("1 touch /tmp/x", "1' --all 'x"):
        assert "pass this one in env" in refusal(text, A=value)


def test_a_value_with_spaces_may_be_in_quotes():
    text = "jobs:\n- name: a\n  shell:\n    command: TAG='${{ vars.A }}' make"

    assert filled(text, A="a b").jobs[0].shell.command == "TAG='a b' make"


@pytest.mark.parametrize(
    "slip", ["${{ var.A }}", "${{ VARS.A }}", "${{ vars.A }", "${{ vars.A_${{ vars.A }} }}"]
)
def test_a_misspelt_variable_is_never_stored_as_text(slip):
    assert "a variable is written ${{ vars.NAME }}" in refusal(described(slip), A="a")


def test_a_file_can_let_a_variable_choose_a_secret():
    text = (
        'jobs: [{name: a, http: {url: "http://a/", headers: {K: "${{ secrets.${{ vars.K }} }}"}}}]'
    )

    assert filled(text, K="STAGING").jobs[0].secrets == {"STAGING"}


def test_each_mistake_is_told_once_with_its_line():
    text = """\
        jobs:
          - name: ${{ vars.NAEM }}
            description: ${{ vars.NAEM }}
            params: {"${{ vars.NAME }}": 1}
            shell:
              cwd: ${{ vars.my-folder }}
              command: |
                true
                echo ${{ vars.REGION }}
    """

    assert [line.partition("; a name")[0] for line in refusal(text, NAME="a").splitlines()] == [
        "f, line 2: the variable NAEM has no value; did you mean 'NAME'?",
        "f, line 4: a variable can be in a value, but not in a key",
        "f, line 6: a variable is written ${{ vars.NAME }}",
        "f, line 9: the variable REGION has no value; give it as REGION=VALUE, or in a file",
    ]


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("A: 1\nB: [hunter2]", "v1, line 2: B: must be text"),
        ("A: 1\nB:", "v1, line 2: B: has no value"),
        ("A: 1\nA: 2", "v1, line 2: the key 'A' is given twice"),
        ("my-name: hunter2", "v1, line 1: my-name: a name has letters"),
        ("A=hunter2\nB=2", "NAME: value for each, and not NAME=value"),
    ],
)
def test_a_bad_file_of_variables_is_refused_without_quoting_a_value(content, told):
    message = refusal(described(""), content)

    assert told in message
    assert "hunter2" not in message


def test_an_assignment_is_split_at_its_first_equals_sign():
    assert assigned(["A=1", "B= x=y ", "C=", "A=2"]) == {"A": "2", "B": " x=y ", "C": ""}
    for wrong in ("hunter2", "A=\udcff"):
        with pytest.raises(Refusal, match="variable number 2"):
            assigned(["A=1", wrong])


def test_a_single_variable_that_nothing_uses_is_a_warning():
    file = filled(described("${{ vars.HOST }}"), "HOST: a\nOTHER: b", HOTS="c")

    assert file.warnings == ["no file uses the variable HOTS; did you mean 'HOST'?"]


def test_variables_cannot_make_a_small_file_huge():
    assert "variables add more than 32 MB" in refusal(described("${{vars.A}}" * 40), A="x" * 2**20)


def test_a_variable_outside_a_file_is_explained():
    with pytest.raises(Invalid, match="only as a job file is read"):
        JobSpec.parse({"name": "a", "http": {"url": "http://a/${{ vars.X }}"}})


@pytest.mark.django_db
def test_text_that_looks_like_a_variable_survives_an_export():
    text = "${{ vars.A }} $${{ vars.B }} $$${{vars}} ${{ var.C }} ${{ vars.D_${{ VARS.E }"
    save("a", description=text, params={"p": {text: 1}})

    assert "$${{ vars.A }}" in export(ADMIN)
    assert apply(export(ADMIN).encode()) == apply(json.dumps(exported(ADMIN))) == {}
