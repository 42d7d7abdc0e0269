"""People with roles, a few rows to look at, and a form filled in as a browser would send it."""

import re
from datetime import timedelta
from html.parser import HTMLParser
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from jobs.models import Grant, Run
from jobs.operations.access import Actor
from jobs.operations.saving import save_job
from jobs.specs.job import JobSpec

ROOT = Actor("root", "test")


def signed_in(role=None, group="", name=None):
    user = User.objects.create(
        username=name or uuid4().hex, is_staff=True, is_superuser=role is None
    )
    if role:
        Grant.objects.create(user=user, role=role, group=group)
    client = Client()
    client.force_login(user)
    return client


@pytest.fixture
def browser(db):
    return signed_in()


def add_job(name="report", **more):
    has_action = more.keys() & {"http", "shell", "python", "steps"}
    action = {} if has_action else {"http": {"url": "http://127.0.0.1:1/"}}
    return save_job(ROOT, JobSpec.parse({"name": name, **action, **more}))


def add_run(job, state="succeeded", ago=60, **more):
    due = timezone.now() - timedelta(seconds=ago)
    fields = {
        "slot": uuid4(),
        "cause": "clock",
        "lane": job.lane,
        "scheduled_for": due,
        "due_at": due,
    }
    if state not in ("waiting", "skipped", "missed"):
        fields |= {"owner": 1, "node": "a", "started_at": due + timedelta(milliseconds=10)}
    if state not in ("waiting", "running"):
        fields["finished_at"] = due + timedelta(seconds=1)
    return Run.objects.create(job=job, state=state, **(fields | more))


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.values, self.open = {}, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea"):
            self.open = tag, given["name"]
            self.values[given["name"]] = []
        elif tag == "option" and self.open:
            if "selected" in given or not self.values[self.open[1]]:
                self.values[self.open[1]] = [given["value"]]
        elif tag == "input" and "name" in given and given.get("type") != "submit":
            is_box = given.get("type") in ("checkbox", "radio")
            if not is_box or "checked" in given:
                value = given.get("value", "on" if is_box else "")
                self.values.setdefault(given["name"], []).append(value)

    def handle_data(self, text):
        if self.open and self.open[0] == "textarea":
            lines = text.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\n")
            self.values[self.open[1]] = [lines.replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open = None


def form_in(response):
    form = _Form()
    form.feed(response.text)
    return form.values


def collapsed(response):
    """Its HTML with each run of white space as one space, which is how a browser takes it."""
    return " ".join(response.text.split())


def errors_in(response):
    """The first error beside each input of an editor, by the input's name."""
    pattern = r'id="([\w-]+)-notes" class="notes">\s*<p class="fault">([^<]*)'
    return dict(re.findall(pattern, response.text))


def submit(client, url, changes=None):
    return client.post(url, form_in(client.get(url)) | (changes or {}))


def question_in(response):
    """What the page asks before it acts, or None."""
    return response.context and response.context["context"].question


def say_yes(client, url, response):
    return client.post(url, form_in(response) | {"confirmed": question_in(response).fingerprint})


def choosing(side, response):
    """The form with "mine" or "theirs" chosen in its notice of a clash."""
    return form_in(response) | {"overwrite": re.search(rf'"({side}:\w+)"', response.text)[1]}
