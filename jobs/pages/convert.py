"""Converts another scheduler's file and previews it. Confirm applies only what was previewed."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from itertools import islice

from django import forms
from django.http import HttpResponse

from jobs import converters
from jobs.converters.conversion import Conversion
from jobs.converters.options import Options
from jobs.converters.preview import next_times
from jobs.exceptions import Invalid, Refusal
from jobs.jobfile.applying import apply_file
from jobs.jobfile.outcomes import Outcome
from jobs.jobfile.reading import read
from jobs.models import Role
from jobs.operations.reschedule import editing
from jobs.pages.context import Context, form_page
from jobs.pages.forms import Lines, problems_on
from jobs.pages.job_files import MOST_LISTED, applied, fingerprint_of, summary_of
from jobs.pages.names import name_input

FILE_NAME = "the converted jobs"
TIMES_SHOWN = 3
MOST_REMARKS = 1000


def _help(option: str) -> str:
    return Options.model_fields[option].description or ""


class SourceForm(forms.Form):
    kind = forms.ChoiceField(label="Format", choices=converters.FILE_FORMATS.items())
    text = forms.CharField(
        label="Paste it",
        required=False,
        strip=False,
        widget=forms.Textarea({"rows": 9, "class": "code", "spellcheck": "false", "wrap": "off"}),
    )
    file = forms.FileField(label="Or upload it", required=False)
    timezone = forms.CharField(
        label="Time zone", help_text=_help("timezone"), widget=name_input("zones")
    )
    group = forms.CharField(required=False, help_text=_help("group"), widget=name_input("groups"))
    node = forms.CharField(required=False, help_text=_help("node"), widget=name_input("nodes"))
    user = forms.CharField(label="Account", help_text=_help("user"))
    app = forms.CharField(required=False, help_text=_help("app"), widget=name_input("apps"))
    urls = Lines("com.example.*=https://example.com/jobs", label="URLs", help_text=_help("urls"))
    paused = forms.BooleanField(label="Pause every job", required=False)
    # A browser never sends a file twice, so the page carries it to the next preview.
    kept = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean_kept(self) -> bytes:
        try:
            return urlsafe_b64decode(self.cleaned_data["kept"])
        except ValueError:
            return b""

    def conversion(self) -> Conversion | None:
        """None if the form was not posted, or has errors."""
        if not self.is_bound:
            return None
        is_valid, given = self.is_valid(), dict(self.cleaned_data)
        text, upload, kept = given.pop("text", ""), given.pop("file", None), given.pop("kept", b"")
        file = (
            upload.read(converters.LARGEST_SOURCE + 1) if upload else b"" if text.strip() else kept
        )
        self._keep(file)
        if not is_valid:
            return None
        if bool(file) == bool(text.strip()):
            self.add_error("text", "Either paste the text or upload a file.")
            return None
        with problems_on(self):
            options = Options.of(**{key: value for key, value in given.items() if key != "kind"})
            try:
                return converters.convert(given["kind"], file or text, options)
            except Invalid:  # An option that this format needs is missing.
                raise
            except Refusal as refusal:
                self.add_error("file" if file else "text", str(refusal))
        return None

    def _keep(self, file: bytes) -> None:
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["kept"] = urlsafe_b64encode(file).decode()
        if file:
            self["file"].help_text = "The file that you uploaded is used until you give another."


@form_page
def convert(context: Context) -> HttpResponse:
    context.actor.require_somewhere(Role.EDITOR)
    assumed = Options().model_dump(include={"timezone", "user"})
    form = SourceForm(context.posted, context.request.FILES or None, initial=assumed)
    if not (conversion := form.conversion()):
        return context.show("jobs/convert.html", form=form)
    job_file, outcomes, refusal = conversion.job_file(), list[Outcome](), None
    agreed, fingerprint = context.request.POST.get("agreed"), ""
    try:
        file = read(job_file.encode(), FILE_NAME)
        with editing():
            outcomes = apply_file(context.actor, file, dry_run=True)
            if agreed == (fingerprint := fingerprint_of(outcomes)):
                apply_file(context.actor, file, is_kept=False)
                return applied(context, file, outcomes)
    except Refusal as error:
        refusal = error
    verbs = {outcome.name: outcome.verb for outcome in outcomes if outcome.kind == "job"}
    jobs = [
        (job, verbs.get(job.key), next_times(job, conversion.calendars, context.now, TIMES_SHOWN))
        for job in islice(conversion.jobs.values(), MOST_LISTED)
    ]
    # A paused job's reason is in its row.
    remarks = [remark for remark in conversion.remarks if remark.kind != "paused"]
    remarks.sort(key=lambda remark: remark.kind != "left out")
    return context.show(
        "jobs/converted.html",
        form=form,
        summary=conversion.summary(),
        remarks=remarks[:MOST_REMARKS],
        jobs=jobs,
        is_cut=len(conversion.jobs) > MOST_LISTED or len(remarks) > MOST_REMARKS,
        refusal=refusal,
        effect=summary_of(outcomes),
        job_file=job_file,
        fingerprint=fingerprint,
        changed_since_preview=bool(agreed),
    )
