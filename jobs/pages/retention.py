from django.http import HttpResponse

from jobs.models import Retention, Role
from jobs.pages.spec_forms import RetentionForm
from jobs.pages.visits import Visit, form_page


@form_page
def retention(visit: Visit) -> HttpResponse:
    form = RetentionForm(visit.actor, visit.posted)
    if form.save():
        return visit.done("Saved the retention.", visit.request.path)
    return visit.show(
        "runs/retention.html",
        form=form if visit.actor.may(Role.ADMIN) else None,
        retention=Retention.current(),
    )
