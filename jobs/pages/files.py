"""Job files in the browser: an upload is previewed before it is applied."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from jobs.jobfile.applying import Outcome, apply_file
from jobs.jobfile.exporting import export
from jobs.jobfile.reading import read
from jobs.models import Role
from jobs.operations.retiming import editing
from jobs.pages.visits import Visit, form_page, page
from jobs.problems import NotFound, Refusal

MOST_LISTED = 200


@page
def download(visit: Visit) -> HttpResponse:
    groups = [group for group in visit.query.getlist("group") if group]
    name = f"{groups[0] if len(groups) == 1 else 'jobs'}.yaml"
    if not groups and not visit.actor.may(Role.EDITOR):
        visit.actor.require_somewhere(Role.EDITOR)
        present = visit.jobs.order_by().values_list("group", flat=True).distinct()
        if not (groups := [group for group in present if visit.actor.may(Role.EDITOR, group)]):
            raise NotFound("the groups that you may edit have no jobs")
    return HttpResponse(
        export(visit.actor, groups),
        "application/yaml; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


@form_page
def upload(visit: Visit) -> HttpResponse:
    visit.actor.require_somewhere(Role.EDITOR)
    if visit.posted is None:
        return visit.show("jobs/import.html")
    name, content = _sent(visit)
    prune, agreed = "prune" in visit.posted, visit.posted.get("agreed")
    try:
        file = read(content, name)
        with editing():
            outcomes = apply_file(visit.actor, file, dry_run=True, prune=prune)
            if agreed == fingerprint_of(outcomes):
                apply_file(visit.actor, file, prune=prune)
                return visit.done(f"Applied {name}: {summary_of(outcomes)}.", reverse("jobs"))
    except Refusal as refusal:
        return visit.show("jobs/import.html", problems=str(refusal).splitlines(), prune=prune)
    changes = [outcome for outcome in outcomes if outcome.verb != "unchanged"]
    changes.sort(key=lambda change: change.verb != "deleted")  # Never among those left out.
    return visit.show(
        "jobs/preview.html",
        name=name,
        content=urlsafe_b64encode(content).decode(),
        prune=prune,
        fingerprint=fingerprint_of(outcomes),
        was_overtaken=bool(agreed),
        summary=summary_of(outcomes),
        changes=changes[:MOST_LISTED],
        unlisted=len(changes[MOST_LISTED:]),
    )


def _sent(visit: Visit) -> tuple[str, bytes]:
    """The file itself, or the copy that its preview has carried."""
    if file := visit.request.FILES.get("file"):
        return file.name or "the file", file.read()
    try:
        return visit.request.POST["name"], urlsafe_b64decode(visit.request.POST["content"])
    except (KeyError, ValueError):
        raise BadRequest("no file was sent") from None


def fingerprint_of(outcomes: Sequence[Outcome]) -> str:
    """Of what a preview showed, so that nothing else is applied on the strength of it."""
    shown = [(each.kind, each.name, each.before) for each in outcomes if each.verb != "unchanged"]
    return sha256(repr(shown).encode()).hexdigest()


def summary_of(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verb for outcome in outcomes)
    return ", ".join(f"{count:,} {verb}" for verb, count in sorted(counts.items())) or "nothing"
