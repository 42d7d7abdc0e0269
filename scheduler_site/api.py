"""The REST API, under /api/v1/. A new resource is a ninja `Router` and a line in `ROUTERS`.

An operation takes `request: Call`, hands `request.auth` to `jobs.operations`, and lets a
`Refusal` rise. A list is `Page[Item]`, made by `page_of`.
"""

from django.contrib.auth.decorators import login_not_required
from django.urls import URLPattern, path
from django.views.decorators.cache import never_cache

from jobs.api.base import Api

ROUTERS = [
    "cluster.api.nodes.router",
]

api = Api(title="Tickwell", version="1", urls_namespace="api", openapi_url=None)
for router in ROUTERS:
    api.add_router("", router)

_operations, _, _ = api.urls
app_name = "api"
urlpatterns = [
    # A token stands in for signing in.
    path(str(route.pattern), login_not_required(never_cache(route.callback)), name=route.name)
    for route in _operations
    if isinstance(route, URLPattern)
]
