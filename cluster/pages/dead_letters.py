"""The messages that the nodes have refused."""

from django.http import HttpResponse

from cluster.consumer.models import DeadLetter
from jobs.api.paging import Paging, page_of
from jobs.models import Role
from jobs.pages.context import Context, page


@page
def dead_letters(context: Context) -> HttpResponse:
    context.actor.require(Role.VIEWER)  # In every group: a malformed message belongs to none.
    paging = Paging(limit=50, cursor=context.query.get("cursor", "")[:4000])
    letters = page_of(DeadLetter.objects.all(), paging, ["-id"], list)
    return context.show("cluster/dead_letters.html", page=letters)
