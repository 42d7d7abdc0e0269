"""The page that sets how long runs are kept."""

from django.http import HttpResponse

from jobs.models import Retention, Role
from jobs.models.version import VERSIONS_KEPT
from jobs.pages.context import Context, edit_page
from jobs.pages.spec_forms import RetentionForm


@edit_page
def retention(context: Context) -> HttpResponse:
    form, before = RetentionForm(context.actor, context.posted), Retention.current()
    with context.confirming() as confirm:
        if form.save():
            after = Retention.current()
            if any(limit < getattr(before, name) for name, limit in after):
                confirm("Remove every run that is past these limits?", after.sentence())
            return context.done("Saved the retention.", context.request.path)
    return context.show(
        "runs/retention.html",
        form=form if context.actor.may(Role.ADMIN) else None,
        retention=before,
        versions_kept=VERSIONS_KEPT,
    )
