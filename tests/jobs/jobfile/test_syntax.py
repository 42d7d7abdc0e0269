"""A file as people save it gives the same jobs as a clean one, or the line and the cause."""

import json
import tracemalloc
import unicodedata

import pytest

from jobs.jobfile.inputs import LARGEST_JOB_FILE
from jobs.jobfile.writing import to_yaml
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
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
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
        (f"```yaml\n{JOB}```\n", 1, "line 1: remove the ``` lines"),
        (JOB + "    description: |\n\xa0\xa0\xa0\xa0  text\n", 5, "no-break space"),
        (JOB + "---\n" + JOB, 4, "a second document"),
        ((JOB + "    description: café\n").encode("cp1252"), 4, "UTF-8"),
        ("x-a: &a [*a]\n", 1, "no anchor &a"),
    ],
)
def test_a_broken_file_gets_the_line_and_the_cause(content, line, cause):
    message = refusal(content if isinstance(content, bytes) else content.encode())

    assert message.startswith(f"f, line {line}: ")
    assert cause in message


def with_kwargs(text):
    start = '{"jobs": [{"name": "a",\n"python": {"function": "a.b", "kwargs": {'
    return "\n".join([start, text, "}}}]}"])


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (with_kwargs('"days": 7 // a week'), 3),
        (with_kwargs('"days": 7// a week'), 3),
        (with_kwargs('"days": 7 /* a week */'), 3),
        (with_kwargs('"days": [1,\n/* 2, */ 3]'), 4),
        (with_kwargs('"days": 7, // a week'), 3),
        (with_kwargs('"days": "7" //a week'), 3),
        (with_kwargs('// "days": 7,\n"hours": 1'), 3),
        (with_kwargs('// why\n// and why not\n"days": 7'), 3),
        (with_kwargs("") + "\n// the end", 5),
        ("/* Ours.\n * Mind: all of them\n */\n" + with_kwargs(""), 1),
        ('{\n  // why\n  "jobs": []}', 2),
        (JOB + '    params: {"days": 7 // a week\n      }\n', 4),
        (JOB + '    params: {\n      /* "a": 1 */ }\n', 5),
    ],
)
def test_a_comment_in_json_is_named_at_its_line(content, line):
    message = refusal(content.encode())

    assert message.startswith(f"f, line {line}: ")
    assert "JSON has no comments" in message


@pytest.mark.parametrize("word", ["None", "NaN", "1 2", "7 days", "010", "[true false]"])
def test_a_word_that_json_does_not_have_is_not_taken_for_text(word):
    assert refusal(with_kwargs(f'"days": {word}')).startswith("f, line 3: '")


def test_slashes_that_are_no_comment_are_kept():
    [in_json] = parsed(with_kwargs('"a": "\\" // b /* c",\n"d": 1 # e // f')).jobs
    [in_yaml] = parsed(JOB + '    params: {a: jq .a // 1, b: //c/d, "e": http://f/*}').jobs

    assert in_json.python.kwargs == {"a": '" // b /* c', "d": 1}
    assert in_yaml.params == {"a": "jq .a // 1", "b": "//c/d", "e": "http://f/*"}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("jobs:\n  - name:_a\n", 2),
        ("jobs:\n  -_name: a\n", 2),
        ("jobs:\n__- name: a\n____shell: {command: x}\n", 2),
        (JOB + "    retries:_1\n    pool: a\n", 4),
        (JOB + "    params:\n      a:_1\n", 5),
        (JOB + "    params:\n      a: 1\n      __b: 2\n", 6),
        (JOB + "    params: {é: 😀,_b: 2}\n", 4),
        (JOB + "    description: _text\n", 4),
        (JOB + "    description: text_# a comment\n", 4),
        (JOB + "    description: a_b # c_d\n    pool: a_", 5),
        (JOB + "_\n    pool: a\n", 4),
        (with_kwargs('"days":_7'), 3),
    ],
)
def test_a_no_break_space_in_place_of_a_plain_one_is_named_at_its_line(content, line, ending):
    message = refusal(content.replace("_", "\xa0").replace("\n", ending).encode("utf-8-sig"))

    assert message.startswith(f"f, line {line}: ")
    assert "no-break space" in message


@pytest.mark.parametrize("space", ["\u202f", "\u2003", "\u3000", "\u200b"])
def test_so_is_any_other_space_that_yaml_takes_for_a_letter(space):
    assert f"line 5: has a {unicodedata.name(space).lower()}" in refusal(
        JOB + f"    params:\n      a:{space}1\n"
    )


@pytest.mark.parametrize(
    ("typed", "text"),
    [("10_km", "10_km"), ("Note:_x", "Note:_x"), ('"_a_" #_b', "_a_"), ("|\n      _a_", "_a_")],
)
def test_a_no_break_space_inside_a_text_is_kept(typed, text):
    [job] = parsed(f"{JOB}    description: {typed}".replace("_", "\xa0").encode()).jobs

    assert job.description == text.replace("_", "\xa0")


@pytest.mark.parametrize("text", ["_a", "a_", "a:_b", "-_a", "a_#b", "_\n_a\n"])
def test_a_text_with_a_no_break_space_is_written_so_that_it_reads_back(text):
    text = text.replace("_", "\xa0")
    job = {"name": "a", "python": {"function": "a.b", "args": [text], "kwargs": {text: text}}}

    assert definitions(to_yaml({"jobs": [job]}).encode()) == [job]


def peak_memory_of_refusal(content):
    tracemalloc.start()
    try:
        return refusal(content), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "around", ["jobs: [%s]", '{"jobs": [%s]}', "jobs: [{name: a, params: {a: [%s]}}]", "[%s]"]
)
def test_a_list_is_refused_as_it_passes_the_limit_and_the_rest_is_not_read(around):
    content = (around % ("1," * 200_000 + "}")).encode()

    assert "line 1: a list has more than 100,000 entries" in refusal(content)


def test_finding_the_line_of_a_problem_keeps_no_second_copy_of_the_file():
    content = f"x-a: [{'1,' * 50_000}]\njobs: [1]".encode()

    message, peak = peak_memory_of_refusal(content)

    assert message.startswith("f, line 2: ")
    assert peak < 20 * len(content)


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
