"""The REST API, under /api/v1/. A new resource is a ninja `Router` and a line in `ROUTERS`.

An operation takes `request: ApiRequest`, hands `request.auth` to `jobs.operations`, and lets a
`Refusal` rise. A list is `Page[Item]`, made by `page_of`.
"""

from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from jobs.api import reference
from jobs.api.base import Api
from jobs.api.errors import unauthenticated
from jobs.api.request import BearerToken
from jobs.operations.access import Actor
from jobs.pages.context import Context, page
from scheduler_site.web.routers import ROUTERS

api = Api(title="Tickwell", version="1", urls_namespace="api", openapi_url=None)
for router in ROUTERS:
    api.add_router("", router)

_operations, _, _ = api.urls
app_name = "api"
urlpatterns = [
    # These check a token, so they need no session.
    path(str(route.pattern), login_not_required(never_cache(route.callback)), name=route.name)
    for route in _operations
    if isinstance(route, URLPattern)
]


@cache
def _document() -> dict[str, Any]:
    return dict(api.get_openapi_schema(path_prefix=reverse("api:api-root")))


@login_not_required
@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    """Takes a token or a session, so that the link on the reference page works too."""
    is_known = BearerToken()(request) or Actor.of(request.user, "browser").grants
    return JsonResponse(_document()) if is_known else unauthenticated(request)


@page
def docs(context: Context) -> HttpResponse:
    sections, models = reference.sections(_document()), reference.models(_document())
    return context.show("api/reference.html", sections=sections, models=models)


urlpatterns += [path("openapi.json", openapi, name="openapi"), path("docs", docs, name="docs")]
