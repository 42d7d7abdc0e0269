"""Every route, with every role, with none, and as an admin of another group."""

import json
from copy import deepcopy
from http.cookies import SimpleCookie
from typing import NamedTuple

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test import Client
from django.urls import get_resolver, resolve

from jobs.models import AuditEntry, Grant, Role
from tests.rig.api import new_token
from tests.site.access import routes, world
from tests.site.access.world import ADMIN, ANYONE, EDITOR, PRIVATE, SECRET, SIGNED_IN, TYPED

JSON = "application/json"
METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}
NOBODY_MAY = ADMIN + 1
VISITORS = {
    "nobody": (ANYONE, ""),
    "no role": (SIGNED_IN, ""),
    **{role.name.lower(): (role, "") for role in Role},
    "planner": (Role.VIEWER, ""),
    "admin of another group": (ADMIN, "other"),
}


class Request(NamedTuple):
    least: int
    method: str
    address: str
    sent: object = None
    takes_token: bool = False
    may_fail: bool = False  # Only what it shows and changes is checked, not its status.

    def route(self):
        return resolve(self.address.format_map(_Ones()).partition("?")[0]).route


class _Ones(dict):
    def __missing__(self, key):
        return 1


def _listed(lines, prefix="", **options):
    for least, request, *sent in lines:
        methods, address = request.split()
        for method in methods.split(","):
            yield Request(least, method, prefix + address, *sent, **options)


def _in_the_admin():
    yield Request(SIGNED_IN, "GET", "/admin/r/{contenttype}/{job}/", may_fail=True)
    yield Request(Role.VIEWER, "GET", "/admin/jobs/", may_fail=True)
    for label, (reader, changer) in routes.MODELS.items():
        model, writer = apps.get_model(*label.split("/")), changer or NOBODY_MAY
        rows, pk = f"/admin/{label}/", f"{{{model._meta.model_name}}}"
        yield Request(SIGNED_IN, "GET", f"{rows}{pk}/")
        yield Request(reader, "GET", f"{rows}{pk}/history/", may_fail=True)
        for page in ("", f"{pk}/change/"):
            yield Request(reader, "GET", rows + page)
        form = {"post": "yes", "name": "new", "size": 1, "role": 4, "user": "{user}"}
        for page in ("add/", f"{pk}/change/", f"{pk}/delete/"):
            yield Request(writer, "POST", rows + page, form, may_fail=True)
        for action in ("delete_selected", *admin.site.get_model_admin(model).actions):
            chosen = form | {"action": action, "_selected_action": pk}
            yield Request(writer, "POST", rows, chosen, may_fail=True)


def declared():
    get_resolver().url_patterns  # noqa: B018
    return [
        *_listed(routes.OPERATIONS, "/api/v1/", takes_token=True),
        *_listed(routes.SCRAPED, takes_token=True),
        *_listed(routes.PAGES),
        *_in_the_admin(),
    ]


def _existing(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^")
        yield from _existing(each.url_patterns, route) if hasattr(each, "url_patterns") else [route]


def contents():
    """Of every table but the sessions and Django's own log. A token's last use is no change."""
    tables = set(connection.introspection.table_names()) - {"django_session", "django_admin_log"}
    rows = (f"SELECT (to_jsonb(t) - 'last_used_at')::text FROM {table} t" for table in tables)
    with connection.cursor() as cursor:
        cursor.execute(" UNION ALL ".join(rows))
        return sorted(cursor.fetchall())


class Visitor:
    def __init__(self, role, group, ids, plans=False):
        self.ids, self.client, self.headers = ids, Client(), {}
        if role >= SIGNED_IN:
            user = User.objects.create(username="visitor", is_staff=True)
            self.client.force_login(user)
        if role in Role.values:
            Grant.objects.create(user=user, role=role, group=group)
            token = new_token(
                "planner" if plans else Role(role).name.lower(), *filter(None, [group])
            )
            self.headers = {"Authorization": f"Bearer {token}"}
        self.cookies, self.before = self.client.cookies, contents()
        self.entries = AuditEntry.objects.count()

    def send(self, request, swapped=False):
        """The reply, its text, and whether it changed anything. The change is taken back."""
        address, sent = request.address.format_map(self.ids), request.sent
        client, has_token = self.client, request.takes_token != swapped
        headers = self.headers if has_token else {}
        client.cookies = SimpleCookie() if has_token else deepcopy(self.cookies)
        with transaction.atomic():
            if request.method == "POST" and not request.takes_token:
                form = {key: str(value).format_map(self.ids) for key, value in (sent or {}).items()}
                reply = client.post(address, form, headers=headers)
            else:
                body = json.dumps(sent) if isinstance(sent, dict | list) else sent or b""
                reply = client.generic(request.method, address, body, JSON, headers=headers)
            text = reply.getvalue().decode()
            changed = request.method != "GET" and contents() != self.before
            reply.was_audited = AuditEntry.objects.count() > self.entries
            transaction.set_rollback(True)
        return reply, text, changed


def is_refusal(reply):
    return reply.status_code in (401, 403) or "/login/?next=" in reply.get("Location", "")


def faults(visitor, role, group, request):
    reply, text, changed = visitor.send(request)
    if reply.status_code >= 500 and request.address != "/readyz":
        yield f"answered {reply.status_code}"
    if changed and (role < request.least or group):
        yield "changed something"
    if changed and not (reply.was_audited or request.address.endswith("/result")):
        yield "changed something with no audit entry"
    if role < request.least and not (request.may_fail or is_refusal(reply)):
        yield f"was let in with {reply.status_code}"
    is_owed = role >= request.least > ANYONE and not (group or request.may_fail)
    if is_owed and (is_refusal(reply) or reply.status_code >= 400):
        yield f"was refused with {reply.status_code}"
    if group and request.least == ADMIN and request.method == "GET" and reply.status_code == 200:
        yield "was let in, though it is not an admin of every group"
    yield from leaks(text, role, group, request)


def leaks(text, role, group, request):
    if TYPED in text and (role < EDITOR or group):
        yield "was shown a typed credential"
    if SECRET in text:
        yield "was shown a secret"
    is_outside = group or role < Role.VIEWER
    for name in (PRIVATE, "payroll"):
        if is_outside and name in text and name not in f"{request.address} {request.sent}":
            yield f"was shown another group's name {name}"


def test_every_route_has_a_line_in_routes_py():
    known = {request.route() for request in declared()}
    unknown = sorted(set(_existing(get_resolver().url_patterns)) - known)
    assert not unknown, "\n".join(unknown)


@pytest.mark.django_db
def test_a_method_that_has_no_line_is_not_served():
    visitor, lines = Visitor(ADMIN, "", world.build()), {}
    for request in declared():
        if request.least > ANYONE and not request.address.startswith("/admin/"):
            lines.setdefault(request.route(), []).append(request)
    served = [
        f"{method} {requests[0].address}"
        for requests in lines.values()
        for method in METHODS - {request.method for request in requests}
        if visitor.send(requests[0]._replace(method=method))[0].status_code != 405
    ]
    assert served == []


@pytest.mark.django_db
def test_a_token_opens_no_page_and_a_session_no_operation():
    visitor = Visitor(ADMIN, "", world.build())
    closed = [request for request in declared() if request.least > ANYONE]
    opened = [r.address for r in closed if not is_refusal(visitor.send(r, swapped=True)[0])]
    assert opened == ["/api/v1/openapi.json"]


@pytest.mark.slow
@pytest.mark.django_db
@pytest.mark.parametrize("who", VISITORS)
def test_each_route_serves_its_roles_and_no_others(who):
    role, group = VISITORS[who]
    visitor = Visitor(role, group, world.build(), plans=who == "planner")
    requests = [
        request._replace(least=role)
        if who == "planner" and "dry_run" in request.address
        else request
        for request in declared()
    ]
    found = [
        f"{request.method} {request.address}: {who} {fault}"
        for request in requests
        for fault in faults(visitor, role, group, request)
    ]
    assert not found, "\n".join(found)
