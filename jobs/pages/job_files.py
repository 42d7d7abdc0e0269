"""Exporting and importing job files. An upload is previewed before it is applied."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from django.core.exceptions import BadRequest
from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from jobs.exceptions import NotFound, Refusal
from jobs.jobfile.applying import Outcome, apply_file, warnings_of
from jobs.jobfile.exporting import export
from jobs.jobfile.reading import JobFile, read
from jobs.models import Role
from jobs.operations.reschedule import editing
from jobs.pages.context import Context, form_page, page

MOST_LISTED = 200


@page
def download(context: Context) -> HttpResponse:
    groups = [group for group in context.query.getlist("group") if group]
    name = f"{groups[0] if len(groups) == 1 else 'jobs'}.yaml"
    if not groups and not context.actor.may(Role.EDITOR):
        context.actor.require_somewhere(Role.EDITOR)
        present = context.jobs.order_by().values_list("group", flat=True).distinct()
        if not (groups := [group for group in present if context.actor.may(Role.EDITOR, group)]):
            raise NotFound("the groups that you may edit have no jobs")
    return HttpResponse(
        export(context.actor, groups),
        "application/yaml; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


@form_page
def upload(context: Context) -> HttpResponse:
    context.actor.require_somewhere(Role.EDITOR)
    if context.posted is None:
        return context.show("jobs/import.html")
    name, content = _uploaded_file(context)
    prune, agreed = "prune" in context.posted, context.posted.get("agreed")
    try:
        file = read(content, name)
        with editing():
            outcomes = apply_file(context.actor, file, dry_run=True, prune=prune)
            if agreed == fingerprint_of(outcomes):
                return apply_previewed(context, file, outcomes, prune)
    except Refusal as refusal:
        return context.show("jobs/import.html", problems=str(refusal).splitlines(), prune=prune)
    changes = [outcome for outcome in outcomes if outcome.verb != "unchanged"]
    changes.sort(key=lambda change: change.verb != "deleted")  # So the limit never hides one.
    return context.show(
        "jobs/import_preview.html",
        name=name,
        content=urlsafe_b64encode(content).decode(),
        prune=prune,
        fingerprint=fingerprint_of(outcomes),
        changed_since_preview=bool(agreed),
        summary=summary_of(outcomes),
        warnings=warnings_of(outcomes),
        changes=changes[:MOST_LISTED],
        unlisted=len(changes[MOST_LISTED:]),
    )


def apply_previewed(
    context: Context, file: JobFile, outcomes: Sequence[Outcome], prune: bool = False
) -> HttpResponse:
    apply_file(context.actor, file, prune=prune)
    return context.done(f"Applied {file.source.name}: {summary_of(outcomes)}.", reverse("jobs"))


def _uploaded_file(context: Context) -> tuple[str, bytes]:
    """The upload's name and content or, on confirming, the copy in the preview's form."""
    if file := context.request.FILES.get("file"):
        return file.name or "the file", file.read()
    try:
        return context.request.POST["name"], urlsafe_b64decode(context.request.POST["content"])
    except (KeyError, ValueError):
        raise BadRequest("no file was sent") from None


def fingerprint_of(outcomes: Sequence[Outcome]) -> str:
    """A hash of what a preview showed. Confirming applies the file only if it still matches."""
    shown = [
        (one.kind, one.name, one.before, one.after) for one in outcomes if one.verb != "unchanged"
    ]
    return sha256(repr(shown).encode()).hexdigest()


def summary_of(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verb for outcome in outcomes)
    return ", ".join(f"{count:,} {verb}" for verb, count in sorted(counts.items())) or "nothing"
