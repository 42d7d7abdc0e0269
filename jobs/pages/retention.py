"""The page that sets how long runs are kept."""

from django.http import HttpResponse

from jobs.models import Retention, Role
from jobs.pages.context import Context, form_page
from jobs.pages.spec_forms import RetentionForm


@form_page
def retention(context: Context) -> HttpResponse:
    form = RetentionForm(context.actor, context.posted)
    if form.save():
        return context.done("Saved the retention.", context.request.path)
    return context.show(
        "runs/retention.html",
        form=form if context.actor.may(Role.ADMIN) else None,
        retention=Retention.current(),
    )
