"""Exporting and importing job files. An upload is previewed before it is applied."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from django.http import HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from jobs.exceptions import NotFound, Refusal
from jobs.jobfile.applying import apply_file
from jobs.jobfile.exporting import export
from jobs.jobfile.outcomes import Outcome, warnings_of
from jobs.jobfile.reading import JobFile, read_all
from jobs.models import Role
from jobs.operations.reschedule import editing
from jobs.pages.context import Context, form_page, page
from jobs.pages.upload_form import UploadForm, carried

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
    form = UploadForm(context.posted, context.request.FILES or None)
    if not form.is_valid():
        return context.show("jobs/import.html", form=form)
    prune, agreed = form.cleaned_data["prune"], context.request.POST.get("agreed")
    try:
        file = read_all(inputs := form.inputs())
        with editing():
            outcomes = apply_file(context.actor, file, dry_run=True, prune=prune)
            if agreed == fingerprint_of(outcomes):
                apply_file(context.actor, file, prune=prune)
                return applied(context, file, outcomes)
    except Refusal as refusal:
        return context.show("jobs/import.html", form=form, problems=str(refusal).splitlines())
    changes = [outcome for outcome in outcomes if outcome.verb != "unchanged"]
    changes.sort(key=lambda change: change.verb != "deleted")  # So the limit never hides one.
    return context.show(
        "jobs/import_preview.html",
        name=file.name,
        names=list(inputs.files)[:MOST_LISTED],
        carried=carried(inputs),
        prune=prune,
        fingerprint=fingerprint_of(outcomes),
        changed_since_preview=bool(agreed),
        summary=summary_of(outcomes),
        warnings=[*file.warnings, *warnings_of(outcomes)],
        changes=changes[:MOST_LISTED],
        unlisted=len(changes[MOST_LISTED:]),
    )


def applied(context: Context, file: JobFile, outcomes: Sequence[Outcome]) -> HttpResponse:
    return context.done(f"Applied {file.name}: {summary_of(outcomes)}.", reverse("jobs"))


def fingerprint_of(outcomes: Sequence[Outcome]) -> str:
    """A hash of what a preview showed. Confirming applies the file only if it still matches."""
    shown = [
        (one.kind, one.name, one.before, one.after) for one in outcomes if one.verb != "unchanged"
    ]
    return sha256(repr(shown).encode()).hexdigest()


def summary_of(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verb for outcome in outcomes)
    return ", ".join(f"{count:,} {verb}" for verb, count in sorted(counts.items())) or "nothing"
