"""Sends anyone who is not signed in to the sign-in page."""

from collections.abc import Callable
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseRedirect
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from jobs.pages.errors import sent_from


class SignInRequiredMiddleware(LoginRequiredMiddleware):
    def handle_no_permission(
        self, request: HttpRequest, view_func: Callable[..., Any]
    ) -> HttpResponseRedirect:
        """HTMX would follow a plain redirect, and put the sign-in form in the middle of a page."""
        if htmx := HtmxDetails(request):
            sign_in = redirect_to_login(htmx.current_url_abs_path or "/")
            return cast(HttpResponseRedirect, HttpResponseClientRedirect(sign_in.url))
        if request.method == "POST":
            messages.error(request, "Your sign-in had ended, so what you sent was not done.")
            return redirect_to_login(sent_from(request))
        return super().handle_no_permission(request, view_func)
