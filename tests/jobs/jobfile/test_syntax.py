"""A file as people save it gives the same jobs as a clean one, or the line and the cause."""

import json

import pytest

from jobs.jobfile.syntax import LARGEST_JOB_FILE
from tests.jobs.jobfile.files import SAMPLE, definitions, parsed, refusal

JOB = "jobs:\n  - name: a\n    shell: {command: x}\n"


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n").encode(),
        f"---\n{SAMPLE}...\n".encode(),
        f"---\n# nothing yet\n---\n{SAMPLE}---\n".encode(),
    ],
    ids=["byte-order mark", "UTF-16", "CRLF", "markers", "empty documents"],
)
def test_the_way_it_was_saved_changes_nothing(content):
    assert definitions(content) == definitions(SAMPLE)
    assert definitions(content)[0]["description"] == "Łódź 😀"


@pytest.mark.parametrize("indent", [None, "\t", 2])
@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_json_means_what_it_means_to_a_json_parser(indent, ensure_ascii, encoding):
    texts = ["😀", "\\ud83d\\ude00", "\\😀", "a\x85 b\u2028 c\x7f", "\t/", "1", "true", "null", ""]
    body = {"texts": texts, "others": [1, -2.5, 1e22, 1e-7, True, None, {}], "<<": {"a": 1}}
    job = {"name": "a", "http": {"url": "http://127.0.0.1/", "json": body}, "recover": True}
    content = json.dumps({"jobs": [job]}, indent=indent, ensure_ascii=ensure_ascii)

    [read] = definitions(f"\t{content}".encode(encoding))

    assert json.dumps(read, sort_keys=True) == json.dumps(job, sort_keys=True)


@pytest.mark.parametrize(
    ("typed", "in_json", "in_params"),
    [
        *((word, word, word) for word in ("no", "on", "09:00", "1:30", "010", "0x1F", "1_000")),
        *((word, word, word) for word in ("2027-03-01", "2027-03-01 09:00:00", ".inf", "1e999")),
        ("1e3", 1000.0, "1e3"),
        ("1.10", 1.1, "1.10"),
        ("True", True, "True"),
        ("true", True, True),
        ("7", 7, 7),
        ("-0.5", -0.5, -0.5),
    ],
)
def test_a_word_means_what_was_typed(typed, in_json, in_params):
    call, command, function = parsed(
        f"""
        x-value: &value {typed}
        jobs:
          - name: {typed}
            http: {{url: "http://127.0.0.1/", headers: {{A: *value}}, json: [*value]}}
            params: {{a: *value}}
            triggers: [{{every: 1h, params: {{a: *value}}}}]
          - {{name: b, shell: {{command: *value, env: {{A: *value}}}}}}
          - {{name: c, python: {{function: a.b, args: [*value], kwargs: {{a: *value}}}}}}
        """.replace("name: -", "name: minus")
    ).jobs

    assert call.http.headers == command.shell.env == {"A": typed}
    assert command.shell.command == typed
    free = [*call.http.json_body, *function.python.args, function.python.kwargs["a"]]
    assert json.dumps(free) == json.dumps([in_json] * 3)
    assert json.dumps([call.params, call.triggers[0].params]) == json.dumps([{"a": in_params}] * 2)


def test_a_setting_reads_a_word_as_its_own_type():
    [job] = parsed(JOB + "    retries: 010\n    recover: yes\n    paused: off\n    pool:\n").jobs

    assert (job.retries, job.recover, job.paused, job.pool) == (10, True, False, None)


def test_a_merge_key_fills_in_what_the_mapping_lacks():
    [job] = parsed("""
        x-one: &one {retries: 1, priority: 1, shell: {command: x}}
        x-two: &two {retries: 2, timeout: 2s}
        jobs: [{priority: 9, <<: [*one, *two], name: a}]
        """).jobs

    assert (job.retries, job.priority, job.timeout.seconds) == (1, 9, 2)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 1, "the file is empty"),
        ("# only this\n", 1, "the file is empty"),
        ("- name: a\n", 1, "it needs the key jobs"),
        (JOB + "    name: b\n", 4, "the key 'name' is given twice"),
        ('{\n\t"jobs": [],\n\t"jobs": []\n}', 3, "the key 'jobs' is given twice"),
        ('{\n"jobs": [\n{"name": "a"}\n{"name": "b"}]}', 4, "did not find expected ','"),
        ('{\n  // why\n  "jobs": []}', 2, "a comment starts with #"),
        (JOB + "    triggers:\n      - cron: */5 * * * *\n", 5, "starts with * in quotes"),
        (JOB + "    triggers:\n      - cron: * * * * *\n", 5, "starts with * in quotes"),
        (JOB + "    triggers:\n      - cron: @daily\n", 5, "quote a value that starts with @"),
        (JOB + "    triggers: [{cron: 0 9,17 * * *}]\n", 4, "a value that has a comma"),
        (JOB + "    params: {a:1}\n", 4, "a space after a colon"),
        (JOB + "    description: ! grep x\n", 4, "starts with ! in quotes"),
        (JOB + "    description: !!python/name:os.getcwd\n", 4, "tags are not supported"),
        (JOB + "    description: Note: this\n", 4, "quote a value that has ': '"),
        (JOB + '    description: "a\\0"\n', 4, "NUL"),
        (JOB + '    description: "open\n\n', 6, "that starts on line 4"),
        (JOB + "\tretries: 1\n", 4, "indent with spaces"),
        (JOB + "    retries:\xa01\n    pool: a\n", 5, "no-break space"),
        (JOB + "---\n" + JOB, 4, "a second document"),
        ((JOB + "    description: café\n").encode("cp1252"), 4, "UTF-8"),
        ("x-a: &a [*a]\n", 1, "no anchor &a"),
    ],
)
def test_a_broken_file_gets_the_line_and_the_cause(content, line, cause):
    message = refusal(content if isinstance(content, bytes) else content.encode())

    assert message.startswith(f"f, line {line}: ")
    assert cause in message


def doubling(times, step):
    return "x-0: &0 a\n" + "".join(f"x-{n + 1}: &{n + 1} {step(n)}\n" for n in range(times))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"#" * (LARGEST_JOB_FILE + 1), "larger than 32 MB"),
        (lambda: "jobs: " + "[" * 40 + "]" * 40, "nested more than 40 deep"),
        (lambda: "- " * 100_000, "nested more than 40 deep"),
        (lambda: "[" * 100_000, "nest"),  # libyaml may meet its own limit first.
        (lambda: doubling(50, lambda n: f"[*{n}]"), "nested more than 40 deep"),
        (lambda: doubling(3, lambda n: f"[{f'*{n}, ' * 200}]"), "aliases repeat more than 32 MB"),
        (lambda: "jobs: [" + "a, " * 100_001 + "]", "more than 100,000 entries"),
        (lambda: "".join(f"k{n}: 1\n" for n in range(10_001)), "more than 10,000 keys"),
        (
            lambda: f"defaults: {{params: {{a: {'x' * 2**20}}}}}\njobs: [{'{name: a}, ' * 200}]",
            "defaults: add more than 128 MB",
        ),
    ],
)
def test_input_past_a_limit_is_refused(make, cause):
    assert cause in refusal(make())
