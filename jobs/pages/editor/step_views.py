"""The fragments that the editor's steps ask for. They read nothing but what the form posts."""

from django.core.exceptions import BadRequest
from django.http import HttpResponse

from jobs.pages.context import Context, action
from jobs.pages.editor.action_form import kinds_offered_to
from jobs.pages.editor.step_list import StepList
from jobs.pages.editor.steps_form import StepsForm


@action
def change(context: Context) -> HttpResponse:
    """`press` is what was pressed, such as "open KEY" or "move KEY 3"."""
    posted, kinds = context.request.POST, kinds_offered_to(context.actor)
    steps, news = StepList.posted(posted, kinds), ""
    removal, steps.removal = steps.removal, None
    match posted.get("press", "").split():
        case ["start"]:
            steps.start_from_action(posted, kinds)
        case ["add"]:
            steps.add()
        case ["add", key]:
            steps.add(after=key)
        case ["open", key]:
            steps.open(key)
        case ["close", _]:
            steps.open("")
        case ["move", key, number] if (step := steps.find(key)) and number.isdecimal():
            steps.move(step, int(number[:9]) - 1)
        case ["remove", key] if step := steps.find(key):
            news = steps.remove(step)
        case ["undo"] if removal:
            steps.restore(removal)
        case _:
            raise BadRequest("that is not a button of this form")
    form = StepsForm(steps, kinds)
    form.show_problems()
    return context.show("jobs/editor/steps.html", steps=form, news=news)


@action
def draw(context: Context) -> HttpResponse:
    kinds = kinds_offered_to(context.actor)
    form = StepsForm(StepList.posted(context.request.POST, kinds), kinds)
    form.show_problems()
    return context.show("jobs/editor/steps_graph.html", steps=form)
