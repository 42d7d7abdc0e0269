"""Completing names in forms, and warning of unknown ones. static/tickwell/names.js asks for it."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse, JsonResponse
from django.utils.text import capfirst

from jobs.exceptions import as_sentence
from jobs.pages.context import Context, page
from jobs.queries.names import Names, every_kind
from jobs.specs.names import LONGEST_NAME

MOST_CHECKED = 10


def name_input(
    kind: str, placeholder: str = "", is_part: bool = False, is_list: bool = False
) -> forms.TextInput:
    """With `is_part`, what is typed need not be a whole name, so there is no warning."""
    marks = {"data-names": kind, "data-part": is_part, "autocomplete": "off"}
    marks |= {"data-each": "[^,]+"} if is_list else {}
    return forms.TextInput({"placeholder": placeholder, **marks})


@page
def complete(context: Context, kind: str) -> HttpResponse:
    """The names like `q`, if that is given, and a warning for each unknown name in `check`."""
    if kind not in every_kind():
        raise Http404
    names, typed = Names(context.actor), context.query.get("q")
    checked = [name[: 2 * LONGEST_NAME + 1] for name in context.query.getlist("check")]
    warnings = (names.warning(kind, name) for name in checked[:MOST_CHECKED])
    return JsonResponse(
        {
            "names": [] if typed is None else names.like(kind, typed),
            "warnings": [capfirst(as_sentence(warning)) for warning in warnings if warning],
        }
    )


def warn_of_unknown(context: Context, saved: Mapping[str, Any]) -> None:
    """On the next page, for whoever saved before the field could warn them."""
    for warning in Names(context.actor).warnings(saved)[:MOST_CHECKED]:
        messages.warning(context.request, capfirst(as_sentence(warning)))
