"""The files and variables of one change, as a person gives them. Nothing here parses them."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from jobs.exceptions import Refusal

LARGEST_JOB_FILE = 32 * 1024 * 1024  # Also of a change's files together.
MOST_FILES = 10_000
NAMELESS = STANDARD_INPUT, REQUEST_BODY = "standard input", "the file"

# What is left out of a folder, by a path from it. static/tickwell/job-files.js uses these too, so
# they are written to mean the same in JavaScript.
HIDDEN = r"(^|/)\."
JOB_FILE = r"(?<!\.schema)\.(yaml|yml|json)$"


@dataclass
class Inputs:
    """Files are by name, in the order given. A later value of a variable replaces an earlier."""

    files: dict[str, bytes]
    vars_files: dict[str, bytes] = field(default_factory=dict)
    vars: dict[str, str] = field(default_factory=dict)


def is_job_file(path: str) -> bool:
    return bool(re.search(JOB_FILE, path, re.IGNORECASE)) and not re.search(HIDDEN, path)


def assigned(assignments: Iterable[str]) -> dict[str, str]:
    """From texts such as NAME=VALUE. The refusal quotes none, as it may be a credential."""
    values = {}
    for number, assignment in enumerate(assignments, 1):
        name, equals, value = assignment.partition("=")
        if not equals:
            raise Refusal(f"variable number {number} has no =; write NAME=VALUE")
        if _name_of(assignment) != assignment:
            raise Refusal(f"variable number {number} is not UTF-8 text")
        values[name.strip()] = value
    return values


def gather(
    paths: Sequence[str], vars_paths: Sequence[str] = (), assignments: Sequence[str] = ()
) -> Inputs:
    """Read files and folders from this machine. `-` is standard input."""
    if [*paths, *vars_paths].count("-") > 1:
        raise Refusal("- is standard input, which can be read only once")
    inputs = Inputs({}, vars=assigned(assignments))
    with _reading():
        inputs.vars_files = _contents(vars_paths)
        inputs.files = _contents(_job_files(paths, vars_paths))
    return inputs


def read_input(path: str) -> bytes:
    """`-` is standard input. It reads one byte past the limit, for the parser to refuse."""
    with (
        _reading(),
        nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file,
    ):
        return file.read(LARGEST_JOB_FILE + 1)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = _name_of(str(error.filename or STANDARD_INPUT))
        raise Refusal(f"{name} can't be read: {error.strerror}") from None


def check_size(count: int, size: int) -> None:
    if count > MOST_FILES:
        raise Refusal(f"there are more than {MOST_FILES:,} files; apply them by group")
    if count > 1 and size > LARGEST_JOB_FILE:
        raise Refusal(f"the files have more than {LARGEST_JOB_FILE >> 20} MB; apply them by group")


def _contents(paths: Iterable[str]) -> dict[str, bytes]:
    contents, size = {}, 0
    for path in paths:
        contents[STANDARD_INPUT if path == "-" else _name_of(path)] = content = read_input(path)
        check_size(len(contents), size := size + len(content))
    return contents


def _name_of(path: str) -> str:
    """Python keeps an argument's bytes that are not UTF-8, and PostgreSQL can't. They are spelt."""
    return path.encode(errors="backslashreplace").decode()


def _job_files(paths: Sequence[str], vars_paths: Sequence[str]) -> Iterator[str]:
    """Each once, however many paths or links lead to it."""
    of_variables, seen = set(map(os.path.realpath, vars_paths)), set()
    for path in paths:
        found = [path]
        if path != "-" and path and Path(path).is_dir():
            inside = map(str, _files_in(Path(path), set()))
            if not (found := [f for f in inside if os.path.realpath(f) not in of_variables]):
                raise Refusal(
                    f"{_name_of(path)} has no job file: none ends in .yaml, .yml or .json"
                )
        for file in found:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                yield file


def _files_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Links are followed and errors raised: a file that was passed over would be pruned."""
    visited.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if re.search(HIDDEN, entry.name):
            continue
        if entry.is_symlink():
            entry.stat()  # A broken link may have been a folder's.
        if not entry.is_dir():
            yield from [entry] if is_job_file(entry.name) else ()
        elif entry.resolve() not in visited:
            yield from _files_in(entry, visited)
