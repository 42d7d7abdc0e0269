"""The form that takes job files, a folder of them, and variables."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from pydantic import ConfigDict, RootModel, ValidationError

from jobs.exceptions import Refusal
from jobs.jobfile.inputs import HIDDEN, JOB_FILE, Inputs, assigned, is_job_file
from jobs.specs.values import unstorable


class _Carried(RootModel[Inputs]):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)


def carried(inputs: Inputs) -> str:
    """A browser never sends a file twice, so the preview carries them to its confirmation."""
    return _Carried(inputs).model_dump_json()


class _ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class _ManyFiles(forms.Field):
    def __init__(self, attrs: dict[str, Any] | None = None, **options: Any) -> None:
        super().__init__(required=False, widget=_ManyFilesInput(attrs), **options)

    def to_python(self, value: Any) -> Any:
        return value or []


class UploadForm(forms.Form):
    file = _ManyFiles(label="Job files", help_text="In YAML or JSON. Several are one change.")
    folder = _ManyFiles(
        {
            "webkitdirectory": True,
            "data-wanted": JOB_FILE,
            "data-hidden": HIDDEN,
            "data-most": settings.DATA_UPLOAD_MAX_NUMBER_FILES,
        },
        label="Or a folder of them",
        help_text="With its subfolders. Only files that end in .yaml, .yml or .json are sent.",
    )
    # Django drops the folders from an upload's name, so a script sends them here.
    paths = forms.JSONField(required=False, widget=forms.HiddenInput)
    vars_file = _ManyFiles(
        label="A file of variables", help_text="Values for ${{ vars.NAME }}, as NAME: value."
    )
    vars = forms.CharField(
        label="Variables",
        required=False,
        strip=False,
        widget=forms.Textarea(
            {"rows": 2, "class": "code", "placeholder": "NAME=VALUE", "data-secret": True}
        ),
        help_text="One to a line. These go on top of the file's.",
    )
    prune = forms.BooleanField(
        label="Also delete the other jobs of the groups that they name", required=False
    )
    carried = forms.CharField(required=False, widget=forms.HiddenInput)

    def inputs(self) -> Inputs:
        given = self.cleaned_data
        if given["carried"]:
            try:
                return _Carried.model_validate_json(given["carried"]).root
            except ValidationError:
                raise Refusal("the preview was damaged: choose the files again") from None
        vars_files = _by_name(_named(given["vars_file"]))
        in_folder = [
            (path, content)
            for path, content in _named(given["folder"], given["paths"])
            if is_job_file(path.partition("/")[2] or path)
            and vars_files.get(path.rpartition("/")[2]) != content
        ]
        if not (files := _by_name([*_named(given["file"]), *in_folder])):
            raise Refusal("choose a job file, or a folder that has one")
        lines = [line.removesuffix("\r") for line in given["vars"].split("\n") if line.strip()]
        return Inputs(files, vars_files, assigned(lines))


def _named(uploads: Sequence[UploadedFile[bytes]], paths: Any = None) -> list[tuple[str, bytes]]:
    names = [upload.name or "" for upload in uploads]
    if isinstance(paths, list) and len(paths) == len(names) and not any(unstorable(paths)):
        names = [*map(str, paths)]
    return sorted((name, upload.read()) for name, upload in zip(names, uploads, strict=True))


def _by_name(files: Sequence[tuple[str, bytes]]) -> dict[str, bytes]:
    named: dict[str, bytes] = {}
    for name, content in files:
        if named.setdefault(name, content) != content:
            raise Refusal(f"two of the files are called {name}: choose their folder")
    return named
