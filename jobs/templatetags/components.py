"""Tags and filters for small pieces of markup. Larger pieces are in templates/parts."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache

from django import template
from django.contrib.auth.models import User
from django.templatetags.static import static
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.utils.html import format_html, format_html_join

from jobs.exceptions import as_sentence
from jobs.models import Job, Role, Run, State, Task
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.saving import role_to_change
from jobs.queries.runs import later_attempts
from jobs.queries.steps import how_far

register = template.Library()
register.filter(as_sentence)

ROW_BUTTON = '<button class="{}" form="act" formaction="{}" name="{}" value="{}"{}>{}</button>'

# Each state has a tone (the CSS class for its colour) and an icon,
# so that colour is never the only sign of it.
TONES_AND_ICONS = {
    "accepted": ("good", "check"),
    "repeated": ("idle", "retry"),
    "ignored": ("idle", "skip"),
    "refused": ("bad", "cross"),
    "waiting": ("idle", "clock"),
    "running": ("busy", "spinner"),
    "succeeded": ("good", "check"),
    "failed": ("bad", "cross"),
    "timed_out": ("bad", "clock"),
    "cancelled": ("idle", "stop"),
    "replaced": ("idle", "edit"),
    "lost": ("bad", "alert"),
    "skipped": ("idle", "skip"),
    "missed": ("warn", "skip"),
    "expired": ("warn", "clock"),
    "active": ("good", "check"),
    "failing": ("bad", "cross"),
    "paused": ("warn", "pause"),
    "deleted": ("idle", "trash"),
    "invalid": ("bad", "alert"),
    "alive": ("good", "check"),
    "silent": ("warn", "alert"),
    "unable": ("bad", "alert"),
    "draining": ("warn", "pause"),
    "stopped": ("idle", "stop"),
    "dead": ("bad", "cross"),
    "leader": ("lead", "star"),
}


@register.simple_tag
@cache
def icon(name: str) -> str:
    markup = '<svg class="icon {}" aria-hidden="true"><use href="{}#{}"/></svg>'
    return format_html(markup, f"icon-{name}", static("tickwell/icons.svg"), name)


@register.filter
@cache
def badge(state: str) -> str:
    words = state.replace("_", " ").capitalize()
    return format_html(
        '<span class="badge {}">{}{}</span>', tone(state), icon(picture(state)), words
    )


@register.filter
def tone(state: str) -> str:
    return TONES_AND_ICONS[state][0] if state else "idle"


@register.filter
def picture(state: str) -> str:
    """The name of its icon. A step that is only being planned has no state."""
    return TONES_AND_ICONS[state][1] if state else "play"


@register.filter
def job_state(job: Job) -> str:
    if job.deleted_at:
        return "deleted"
    return "paused" if job.is_paused else "failing" if job.failures else "active"


@register.filter
def job_url(job: Job) -> str:
    return reverse("job", args=(job.group, job.name))


@register.filter
def job_link(job: Job) -> str:
    markup = '<a class="job" href="{}"><span>{}/</span>{}</a>'
    return format_html(markup, job_url(job), job.group, job.name)


@register.filter
def task_link(task: Task) -> str:
    markup = '<a class="job" href="{}"><span>{}/</span>{}</a>'
    return format_html(markup, reverse("task", args=[task.pk]), task.group, task.label)


@register.filter
def subject_link(run: Run) -> str:
    """A link to the run's job, or to its task if the task has an action of its own."""
    return task_link(run.task) if run.job.carrier and run.task else job_link(run.job)


@register.filter
def shortened(name: str, most: int) -> str:
    """It loses its middle, because generated names often differ only at the end."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"


@register.filter
def node_name(name: str) -> str:
    """Short enough for a column of a table. Hovering shows the whole of a long one."""
    short = shortened(name, 18)
    return name if short == name else format_html('<span title="{}">{}</span>', name, short)


@register.filter
def in_table(rows: Sequence[tuple[Run, str]]) -> list[tuple[Run, str, Run | None, str]]:
    """Adds to each run and its reason a failure's last attempt, and how far a workflow is."""
    runs = [run for run, _ in rows]
    later, progress = later_attempts(runs), how_far(runs)
    return [(run, why, later.get(run.pk), progress.get(run.pk, "")) for run, why in rows]


@register.filter
def recent_runs(states: Sequence[str]) -> str:
    """A small bar for each recent run, given newest first. Its height shows the outcome too."""
    if not states:
        return format_html('<span class="muted">{}</span>', "No runs yet")
    summary = ", ".join(f"{n} {State(state).label.lower()}" for state, n in Counter(states).items())
    marks = format_html_join("", '<i class="{}"></i>', zip(reversed(states)))
    markup = '<span class="recent-runs" role="img" aria-label="{0}" title="{0}">{1}</span>'
    return format_html(markup, summary, marks)


@register.simple_tag(takes_context=True)
def nav(context: template.Context, route: str, label: str, picture: str) -> str:
    """A link in the sidebar, marked if the current page is at or under its address."""
    url, path = reverse(route), context["request"].path
    is_here = path == url or (url != "/" and path.startswith(url))
    markup = '<a href="{}" aria-current="{}">{}<span>{}</span></a>'
    return format_html(markup, url, "page" if is_here else "false", icon(picture), label)


@register.simple_tag
def row_button(label: str, route: str, name: str, pk: int) -> str:
    """Posts the row's id under this name."""
    return format_html(ROW_BUTTON, "small", reverse(route), name, pk, "", label)


@register.simple_tag
def delete_button(kind: str, title: object, pk: int) -> str:
    """Asks first, and then posts the row's id as `kind` to the route `delete-KIND`."""
    asks = format_html(' data-confirm="Delete the {} {}?"', kind, title)
    route = reverse(f"delete-{kind}")
    return format_html(ROW_BUTTON, "small danger", route, kind, pk, asks, "Delete")


@register.simple_block_tag
def empty_state(
    content: str, picture: str, heading: str, link: str = "", link_text: str = ""
) -> str:
    """What a card shows when it has nothing to list. The tag's content explains why."""
    explanation = format_html("<p>{}</p>", content) if content.strip() else ""
    markup = '<a class="button primary" href="{}">{}{}</a>'
    button = format_html(markup, link, icon("plus"), link_text) if link else ""
    markup = '<div class="empty">{}<b>{}</b>{}{}</div>'
    return format_html(markup, icon(picture), heading, explanation, button)


@register.filter
def type_name(pieces: Sequence[tuple[str, bool]]) -> str:
    """A type in the API's reference, in which each model's name links to its description."""
    link = '<a href="#{0}">{0}</a>'
    parts = (format_html(link, text) if is_model else text for text, is_model in pieces)
    return format_html_join("", "{}", zip(parts))


@register.filter
def draft_key(user: User) -> str:
    """The key with which the browser encrypts this user's drafts (static/tickwell/drafts.js)."""
    return salted_hmac(
        "tickwell.drafts", f"{user.pk} {user.date_joined}", algorithm="sha256"
    ).hexdigest()


@register.filter
def title_prefix(failing_jobs: int) -> str:
    return f"({failing_jobs:,} failing) " if failing_jobs else ""


@register.filter
def capped(count: int, most: int) -> str:
    """A count that was stopped just past `most`, such as 1,000+."""
    return f"{most:,}+" if count > most else f"{count:,}"


@register.filter
def at_least(count: int, is_partial: bool) -> str:
    return f"{count:,}{'+' if is_partial else ''}"


@register.filter
def number(count: float) -> str:
    return f"{count:,.0f}"


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


@register.filter
def as_value(value: object) -> str:
    """As JSON, except that a text needs no escapes between its quotes."""
    return f'"{value}"' if isinstance(value, str) else as_json(value)


@register.filter
def parsed(text: str) -> object:
    return json.loads(text)


@register.filter
def as_item(text: str) -> str:
    """A child's item, which is stored as JSON, on one short line."""
    item = json.loads(text)
    is_plain = isinstance(item, str) and item.strip()
    return shortened(item if is_plain else json.dumps(item, ensure_ascii=False), 80)


@register.filter
def pairs(values: Mapping[str, object]) -> list[tuple[str, object]]:
    """In a template, `values.items` would give the value of a key that is called items."""
    return [*values.items()]


@register.filter
def may_view(actor: Actor, group: str = EVERY_GROUP) -> bool:
    return actor.may(Role.VIEWER, group)


@register.filter
def may_operate(actor: Actor, group: str = EVERY_GROUP) -> bool:
    return actor.may(Role.OPERATOR, group)


@register.filter
def may_edit(actor: Actor, job: Job | None = None) -> bool:
    """Whether the actor may edit the job or, with no job, calendars, pools and the like."""
    return actor.may(role_to_change(job), job.group) if job else actor.may(Role.EDITOR)


@register.filter
def fault_of(actor: Actor, job: Job) -> str:
    """The cause may quote the definition, and so a credential."""
    return actor.shown(job.fault, job.group, job.definition)


@register.filter
def may_administer(actor: Actor) -> bool:
    return actor.may(Role.ADMIN)


@register.filter
def has_role_somewhere(actor: Actor, role: str) -> bool:
    """Whether the actor has at least this role in any group."""
    return any(held >= Role[role.upper()] for held, _ in actor.grants)
