"""What every view is given: who is asking, what they may see, and how a refusal is shown."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from functools import cached_property, update_wrapper
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import get_object_or_404, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from jobs.engine.sql import database_now
from jobs.exceptions import Forbidden, NotFound, Refusal, as_sentence
from jobs.models import Job, Pause, Role, Run
from jobs.operations.access import EVERY_GROUP, Actor
from jobs.operations.reschedule import editing
from jobs.queries.jobs import find_job

View = Callable[..., HttpResponseBase]
Row = TypeVar("Row", bound=Model)


class Question(NamedTuple):
    text: str
    consequence: str

    @property
    def fingerprint(self) -> str:
        return sha256(repr(self).encode()).hexdigest()


class _Unconfirmed(Exception):
    pass


class Context:
    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        self.actor = Actor.of(request.user, "browser")
        self.query = request.GET
        self.posted = request.POST if request.method == "POST" else None
        self.question: Question | None = None

    @cached_property
    def now(self) -> datetime:
        return database_now()

    @property
    def jobs(self) -> QuerySet[Job]:
        return self.actor.visible(Job.objects.all())

    @property
    def runs(self) -> QuerySet[Run]:
        return self.actor.visible(Run.objects.defer("output"), "job__group")

    def job(self, group: str, name: str, *, include_deleted: bool = False) -> Job:
        try:
            return find_job(self.actor, name, group=group, include_deleted=include_deleted)
        except (Forbidden, NotFound):
            raise Http404 from None

    def edited(self, rows: QuerySet[Row], pk: int | None) -> Row | None:
        """None for a new one, and for one that was deleted while its form was open."""
        if pk is None:
            return None
        if self.posted is not None and not rows.model._default_manager.filter(pk=pk).exists():
            return None
        return get_object_or_404(rows, pk=pk)

    @cached_property
    def failing(self) -> int:
        return self.jobs.filter(failures__gt=0).count()

    @cached_property
    def pauses(self) -> dict[str, Pause]:
        """The cluster's, and those of the groups that the actor can view."""
        pauses = Pause.objects.order_by("group")
        return {p.group: p for p in pauses if not p.group or self.actor.may(Role.VIEWER, p.group)}

    @property
    def cluster_pause(self) -> Pause | None:
        return self.pauses.get(EVERY_GROUP)

    def ids(self, name: str) -> list[int]:
        """The ids that were posted under this name."""
        try:
            return [int(value) for value in self.request.POST.getlist(name)]
        except ValueError:
            raise BadRequest(f"{name} must be a number") from None

    @contextmanager
    def confirming(self) -> Iterator[Callable[[str, str], None]]:
        """A transaction that acts, and then calls `confirm(question, consequence)`.

        Unless the person has said yes to those very words, the block ends there and is rolled back.
        The page that the view goes on to show asks them, and sends its form again. An `action`
        has no page, so it goes `back()`, and that page asks.
        """

        def confirm(text: str, consequence: str) -> None:
            question = Question(text, consequence)
            if self.request.POST.get("confirmed") != question.fingerprint:
                self.question = question
                raise _Unconfirmed

        with suppress(_Unconfirmed), transaction.atomic():
            yield confirm

    def show(self, template: str, **values: Any) -> HttpResponse:
        """Renders a page. One that extends `layout` serves both the first load and a refresh."""
        is_refresh = "HX-Request" in self.request.headers
        layout = "layout/refresh.html" if is_refresh else "layout/app.html"
        if not is_refresh and (press := self.request.session.pop("unconfirmed", None)):
            self.question, values["unconfirmed"] = Question(*press["question"]), press
        common = {"context": self, "actor": self.actor, "now": self.now, "layout": layout}
        return render(self.request, template, common | values)

    def done(self, message: str, to: str | None = None) -> HttpResponse:
        """Shows a success message on the page `to`, or else on the page that was posted from."""
        messages.success(self.request, message)
        return HttpResponseRedirect(to) if to else self.back()

    def back(self, verb: str = "Confirm") -> HttpResponse:
        """`verb` is the yes to the question, if there is one."""
        if self.question:
            fields = dict(self.request.POST.lists())
            fields.pop("csrfmiddlewaretoken", None)
            self.request.session["unconfirmed"] = {
                "question": self.question,
                "verb": verb,
                "path": self.request.get_full_path(),
                "fields": [(name, value) for name in fields for value in fields[name]],
            }
        origin = self.request.POST.get("next")
        is_ours = url_has_allowed_host_and_scheme(origin, allowed_hosts=None)
        return HttpResponseRedirect(origin if origin and is_ours else "/")


def _with_context(view: View) -> View:
    def respond(request: HttpRequest, **route: Any) -> HttpResponseBase:
        context = Context(request)
        try:
            if not context.actor.grants:
                raise Forbidden("you have no role yet: ask an admin for one")
            return view(context, **route)
        except Forbidden as refusal:
            raise PermissionDenied(str(refusal)) from None
        except Refusal as refusal:
            messages.error(request, as_sentence(capfirst(str(refusal))))
            return context.back()

    return never_cache(update_wrapper(respond, view))


def page(view: View) -> View:
    """A view that takes a Context and only reads."""
    return require_http_methods(["GET", "HEAD"])(_with_context(view))


def form_page(view: View) -> View:
    """A view that shows a form and handles its POST, whose data is `context.posted`."""
    return require_http_methods(["GET", "HEAD", "POST"])(_with_context(view))


def edit_page(view: View) -> View:
    """A `form_page` whose POST holds the edit lock, so nobody saves between its check and save."""

    def locked(context: Context, **route: Any) -> HttpResponseBase:
        with nullcontext() if context.posted is None else editing():
            return view(context, **route)

    return form_page(update_wrapper(locked, view))


def action(view: View) -> View:
    """A view for a button's POST. A refusal is shown on the page that the button was on."""
    return require_POST(_with_context(view))
