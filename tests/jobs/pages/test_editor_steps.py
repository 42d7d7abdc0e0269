"""The editor's steps, pressed and typed in as a browser would."""

import html
import json
import re

import pytest

from jobs.models import Job, Role
from jobs.specs.job import JobSpec
from jobs.specs.steps import needs_of
from tests.jobs.pages.conftest import add_job, choosing, collapsed, errors_in, form_in, signed_in
from tests.jobs.pages.test_edits import notice_in
from tests.rig.api import Caller

NEW, EDIT = "/jobs/-/new/", "/jobs/default/report/edit/"
URL = "http://127.0.0.1:1/"


def step(name, **more):
    return {"name": name, "http": {"url": URL}} | more


def graph():
    return needs_of(Job.objects.get().spec.steps)


def stored():
    return Job.objects.get().definition["steps"]


class Editor:
    def __init__(self, client, url=EDIT):
        self.client, self.url = client, url
        self.page = client.get(url)
        self.form = form_in(self.page)

    def key(self, name):
        steps = json.loads(self.form["steps"][0])["steps"]
        return next(each["key"] for each in steps if each["known_as"] == name)

    def press(self, verb, name=None, *more):
        press = " ".join([verb, *([self.key(name)] if name else []), *map(str, more)])
        self.page = self.client.post("/steps/change/", self.form | {"press": press})
        assert self.page.status_code == 200
        kept = {name: text for name, text in self.form.items() if not name.startswith("step-")}
        self.form = kept | form_in(self.page)
        return self

    def edit(self, step, typed):
        self.press("open", step)
        if "needs" in typed:
            typed = typed | {"needs": [*map(self.key, typed["needs"])]}
        self.form |= {f"step-{key}": text for key, text in typed.items()}
        return self

    def save(self):
        self.page = self.client.post(self.url, self.form)
        if self.page.status_code != 302:
            self.form = form_in(self.page)
        return self.page.status_code == 302

    @property
    def errors(self):
        return {name: html.unescape(text) for name, text in errors_in(self.page).items()}


@pytest.fixture
def chain(browser):
    add_job(steps=[step("a"), step("b"), step("c")])
    return Editor(browser)


def test_an_action_becomes_the_first_step_and_is_still_there_on_switching_back(browser):
    add_job(shell={"command": "ls", "env": {"A": "1"}}, for_each=3, timeout="1h", retries=2)
    editor = Editor(browser)
    editor.form |= {"does": "steps", "shell-command": "ls -l"}
    typed = editor.press("start").form
    assert editor.save()
    shell = {"command": "ls -l", "env": {"A": "1"}}
    assert stored() == [{"name": "step-1", "shell": shell, "for_each": 3, "timeout": "1h"}]
    browser.post(NEW, typed | {"does": "action", "name": "plain"})
    plain = Job.objects.get(name="plain").definition
    assert (plain["shell"], plain["for_each"], "steps" in plain) == (shell, 3, False)


@pytest.mark.parametrize(("name", "position"), [("a", 3), ("c", 1), ("b", 1), ("a", 999)])
def test_a_move_changes_no_link(chain, name, position):
    assert chain.press("move", name, position).save()
    assert graph() == {"a": [], "b": ["a"], "c": ["b"]}
    assert [*graph()].index(name) == min(position, 3) - 1


def test_a_step_put_between_two_changes_no_other_link(chain):
    chain.press("add", "a").form |= {"step-http-url": URL}
    assert not chain.errors
    assert chain.save()
    assert stored() == [step("a"), step("step-4"), step("b", needs=["a"]), step("c")]


def test_a_removal_keeps_the_order_of_work_says_so_and_can_be_undone(chain):
    chain.edit("b", {"retries": "4"}).press("remove", "b")
    assert "Removed b, so c will wait for a instead." in chain.page.text
    removed = dict(chain.form)
    assert chain.press("undo").save()
    assert stored() == [step("a"), step("b", retries=4), step("c")]
    chain.client.post(NEW, removed | {"name": "other"})
    assert Job.objects.get(name="other").definition["steps"] == [step("a"), step("c")]


def test_a_rename_carries_links_and_placeholders_even_through_a_taken_name(browser):
    def using(a, ab):
        body = {"x": [f"${{{{steps.{a}.n}}}} ${{{{ steps.{ab}.a }}}} steps.a.n"]}
        call = {"url": URL, "json": body}
        return step("c", needs=[a, ab], http=call, for_each=f"${{{{ steps.{a}.all }}}}")

    add_job(steps=[step("a"), step("ab"), using("a", "ab")])
    editor = Editor(browser).edit("a", {"name": "ab"})
    assert not editor.save()
    assert editor.errors == {"step-name": "another step is called ab"}
    assert editor.edit("ab", {"name": "a"}).save()
    assert stored() == [step("ab"), step("a"), using("ab", "a")]


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"name": "a b"}, "name", "letters, digits"),
        ({"name": ""}, "name", "is required"),
        ({"needs": ["c"]}, "needs", "would wait for ever"),
        ({"needs": [], "when": "failure"}, "when", "none can fail before it"),
        ({"http-body": "${{ steps.c.n }}"}, "http-body", "b does not wait for c"),
        ({"http-body": "${{ steps.aa.n }}"}, "http-body", "did you mean 'a'"),
        ({"http-body": "${{ item }}"}, "http-body", "no item without “For each”"),
        ({"http-body": "${{ params.x }} ${{ secrets.NO }}"}, "http-body", "no secret 'NO'"),
        ({"http-json": "{oops"}, "http-json", "is not JSON"),
        ({"at_once": "2"}, "at_once", "needs “For each”"),
        ({"for_each": "node"}, "for_each", "must be a list, a number, nodes"),
        ({"for_each": "10,000"}, "for_each", "write 10000 for that many items"),
        ({"for_each": "[a, b"}, "for_each", "is not a list"),
        ({"pool": "absent"}, "pool", "there is no pool"),
        ({"kind": "shell"}, "shell-command", "is required"),
    ],
)
def test_a_refusal_opens_the_step_with_the_error_beside_its_field(chain, typed, field, cause):
    assert not chain.edit("b", typed).press("open", "a").save()
    assert list(chain.errors) == [f"step-{field}"]
    assert cause in chain.errors[f"step-{field}"]
    for key in typed.keys() - {"needs"}:
        assert chain.form[f"step-{key}"] == [typed[key]]
    assert Job.objects.get().version == 1


def test_what_only_saving_finds_stays_on_a_step_until_it_is_opened(chain):
    assert not chain.edit("c", {"pool": "y"}).edit("b", {"pool": "x"}).save()
    assert chain.press("open", "c").errors == {"step-pool": "there is no pool 'y'"}


def test_the_graph_follows_the_typing_and_shows_a_cycle_among_unfinished_steps(chain):
    chain.edit("a", {"name": "first", "needs": ["c"], "http-url": ""})
    drawn = collapsed(chain.client.post("/steps/draw/", chain.form))
    assert "<title>b, after first</title>" in drawn
    assert "first, Needs: these would wait for ever: first → b → c → first" in drawn


def test_no_steps_is_refused_in_words(browser):
    editor = Editor(browser, NEW)
    editor.form |= {"name": "x", "does": "steps", "trigger": []}
    assert not editor.save()
    assert "Add a step, or choose “One action”." in editor.page.text


def test_an_override_can_be_nothing_and_can_be_left_to_the_job_again(chain):
    typed = {"retries": "0", "recover": "no", "labels": "[]", "nodes": "x, y"}
    assert chain.edit("b", typed).save()
    assert stored()[1] == step("b", retries=0, recover=False, labels=[], nodes=["x", "y"])
    again = Editor(chain.client).press("open", "b")
    assert {key: again.form[f"step-{key}"][0] for key in typed} == typed
    assert again.edit("b", dict.fromkeys(typed, "")).save()
    assert stored()[1] == step("b")


@pytest.mark.parametrize(
    ("typed", "items"),
    [
        (" 8 ", 8),
        ("nodes", "nodes"),
        ("a, 2,no, 1.10, 007", ["a", 2, "no", "1.10", "007"]),
        ("a,", ["a"]),
        ("New York,\r\n\r\nhttp://h/x\r\n", ["New York", "http://h/x"]),
        ("- a\r\n- 2", ["a", 2]),
        ('["a, b", "2",\r\n{id: 3}, true]', ["a, b", "2", {"id": 3}, True]),
        ("${{ params.shops }}", "${{ params.shops }}"),
    ],
)
def test_items_are_typed_as_people_would_and_shown_so_that_they_read_back(browser, typed, items):
    add_job()
    for _ in range(2):
        editor = Editor(browser)
        editor.form |= {"for_each": typed, "at_once": "2"}
        assert editor.save()
        assert json.dumps(Job.objects.get().spec.for_each) == json.dumps(items)
        typed = Editor(browser).form["for_each"][0] + " "


def test_unknown_nodes_and_labels_of_steps_are_warned_of(chain):
    chain.edit("b", {"nodes": "nowhere", "labels": "gpu"}).save()
    page = html.unescape(chain.client.get(chain.page.url).text)
    applied = Caller().post("apply", {"jobs": [Job.objects.get().definition]}).content.decode()
    for text in (page, applied):
        assert "'nowhere'" in text
        assert "'gpu'" in text


def test_an_editor_can_neither_open_nor_post_a_shell_step(browser):
    editor = signed_in(Role.EDITOR)
    add_job(steps=[step("a"), {"name": "b", "shell": {"command": "id"}}])
    assert editor.get(EDIT).status_code == 403
    assert editor.get(f"{NEW}?copy=default/report").status_code == 403
    theirs = Editor(browser).press("open", "b").form | {"name": "mine"}
    assert editor.post(EDIT, theirs).status_code == 403
    refused = editor.post(NEW, theirs)
    assert "step-shell-command" not in form_in(refused)
    assert Job.objects.count() == 1


@pytest.mark.parametrize(
    "steps",
    [
        [step("a", novel=1), step("b", needs=["gone", "a"], labels=7), "odd"],
        [step("a"), step("a", needs={"x": 1}), {"name": ["b"], "http": 3, "needs": 4}],
        [{"grpc": {}}],
        "all",
    ],
)
def test_steps_that_cannot_be_read_open_and_can_be_replaced(chain, steps):
    Job.objects.update(definition={"name": "report", "steps": steps})
    editor = Editor(chain.client)
    assert "It needs repair" in editor.page.text
    assert chain.client.post("/steps/draw/", editor.form).status_code == 200
    for each in json.loads(editor.form["steps"][0]).get("steps", []):
        editor.press("open", None, each["key"]).press("remove", None, each["key"])
    editor.press("add").form |= {"step-name": "new", "step-http-url": URL}
    assert editor.save()
    assert stored() == [step("new")]


def test_a_repair_drops_unknown_keys_and_offers_to_drop_a_missing_link(chain):
    steps = [step("a", novel=1), step("b", needs=["gone", "a"])]
    Job.objects.update(definition={"name": "report", "steps": steps})
    editor = Editor(chain.client)
    assert not editor.save()
    assert editor.errors == {"step-needs": "there is no step 'gone'"}
    assert editor.edit("b", {"needs": ["a"]}).save()
    assert stored() == [step("a"), step("b", needs=["a"])]


def test_200_steps_that_each_need_all_before_post_few_fields(browser):
    names = [f"s{n}" for n in range(200)]
    add_job(steps=[step(name, needs=names[:n]) for n, name in enumerate(names)])
    editor = Editor(browser).edit("s199", {"retries": "1"})
    assert re.search(r'data-press="add"\s+disabled', editor.page.text)
    assert sum(map(len, editor.form.values())) < 400
    assert editor.save()
    assert stored()[-1] == step("s199", needs=names[:-1], retries=1)


def adding(editor, name, after):
    editor.press("add", after).form |= {"step-name": name, "step-http-url": URL}
    return editor


def test_two_peoples_moves_additions_and_edits_merge_with_the_links_that_each_saw(chain):
    theirs = Editor(signed_in()).edit("c", {"retries": "1"}).press("move", "c", 1)
    assert adding(theirs, "x", "b").save()
    assert adding(chain.edit("c", {"priority": "9"}), "y", "a").save()
    assert graph() == {"a": [], "b": ["a"], "c": ["b"], "x": ["b"], "y": ["a"]}
    assert [*graph()] == ["c", "a", "y", "b", "x"]
    assert stored()[0] == step("c", needs=["b"], retries=1, priority=9)


def test_an_untouched_form_keeps_anothers_edit_of_the_steps_exactly(chain):
    steps = [step("c"), step("x", needs=["c"]), step("a", needs=[])]
    Caller().put("jobs/default/report", {"steps": steps})
    assert chain.save()
    assert Job.objects.get().spec == JobSpec.parse({"name": "report", "steps": steps})


@pytest.mark.parametrize(("side", "retries"), [("mine", 3), ("theirs", 1)])
def test_a_clash_names_the_step_and_its_author(chain, side, retries):
    Editor(signed_in(name="ann")).edit("b", {"retries": "1"}).save()
    Editor(signed_in(name="bob")).edit("a", {"priority": "1"}).save()
    assert not chain.edit("b", {"retries": "3"}).press("move", "b", 3).save()
    assert "Step b, Retries: ann set it to 1" in notice_in(chain.page)
    chain.client.post(EDIT, choosing(side, chain.page))
    assert {s["name"]: s.get("retries") or s.get("priority") for s in stored()} == {
        "a": 1,
        "c": None,
        "b": retries,
    }


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        (("c", {"retries": "1"}), ("c", {"name": "z"})),
        (("c", {"name": "y"}), ("c", {"name": "z"})),
        (("a", {"needs": ["c"]}), ("c", {"needs": ["a"]})),
    ],
)
def test_edits_that_would_double_a_step_or_make_a_cycle_clash(browser, mine, theirs):
    add_job(steps=[step(name, needs=[]) for name in "abc"])
    editor = Editor(browser).edit(*mine)
    assert Editor(signed_in()).edit(*theirs).save()
    kept = stored()
    assert not editor.save()
    assert browser.post(EDIT, choosing("theirs", editor.page)).status_code == 302
    assert stored() == kept
