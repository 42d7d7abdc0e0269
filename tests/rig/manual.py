"""Reading the manual's examples, and typing them into a shell."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.rig.nodes import ROOT
from tests.rig.processes import TICKWELL, family_of, signal_each
from tests.rig.waiting import wait_for

DOCS = ROOT / "docs"
PATH = f"{Path(TICKWELL).parent}:{os.environ['PATH']}"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# In output that a page shows, these differ from one reader to the next.
VARYING = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|(?<=[Rr]un )\d+|(?<=on node-)\d|…|\s+)")


class Block(NamedTuple):
    language: str
    text: str


def blocks(page, section=None, replacing=None):
    """The fenced blocks of docs/PAGE.md, or of one section, with the test's addresses and paths."""
    text = (DOCS / f"{page}.md").read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].partition("\n## ")[0]
    if replacing:
        assert [old for old in replacing if old not in text] == []
        # In one pass, since a new text may hold another old one.
        text = re.sub("|".join(map(re.escape, replacing)), lambda old: str(replacing[old[0]]), text)
    return [Block(*each) for each in FENCED.findall(text)]


def examples(page, language, section=None, replacing=None):
    return [each.text for each in blocks(page, section, replacing) if each.language == language]


def opening(page, replacing=None):
    """The blocks above the page's first section."""
    above = (DOCS / f"{page}.md").read_text().partition("\n## ")[0]
    return blocks(page, None, replacing)[: len(FENCED.findall(above))]


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def pattern_of(shown):
    def part(index, text):
        if index % 2 == 0:
            return re.escape(text)
        return " +" if text.isspace() else ".*" if text == "…" else re.sub(r"\d+", r"\\d+", text)

    return "".join(part(*each) for each in enumerate(VARYING.split(shown.strip())))


class Terminal:
    """One shell, which keeps its variables, folder and background jobs from block to block."""

    def __init__(self, env, cwd, log):
        self.log, self._typed, self._start = log, 0, 0
        self._failures = log.with_suffix(".failed")
        with log.open("a") as output:
            self._shell = subprocess.Popen(
                ["bash", "-o", "pipefail"],
                env=env | {"PATH": PATH, "no_proxy": "*"},
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
                start_new_session=True,
            )
        self.type(f"""trap 'echo "$BASH_COMMAND" >> {self._failures}' ERR""")

    @property
    def output(self):
        """Since the last block was typed."""
        return self.log.read_text()[self._start :]

    def type(self, script, may_fail=()):
        """Returns when the shell has reached the end of it."""
        self._start = len(self.log.read_text())
        self._typed += 1
        self._failures.write_text("")
        done = self.log.with_suffix(f".{self._typed}")
        print(f"{{\n{script}\n}} < /dev/null; touch {done}", file=self._shell.stdin, flush=True)
        wait_for(lambda: done.exists() or self._shell.poll() is not None, f"it runs {script}", 90)
        failed = set(self._failures.read_text().splitlines())
        assert done.exists(), self.output
        assert failed <= set(may_fail), self.output
        return self.output

    def shows(self, text):
        """Waits for each line, in any order. An ellipsis stands for anything."""
        for line in filter(str.strip, text.splitlines()):
            wanted = re.compile(rf"^ *{pattern_of(line)} *$", re.MULTILINE)
            wait_for(lambda w=wanted: w.search(self.output), f"it prints {line}", 60)

    def follow(self, steps, may_fail=()):
        """Types each `sh` block, and expects each `text` block. A `console` block has both."""
        for language, text in steps:
            if language == "sh":
                self.type(text, may_fail)
            elif language == "text":
                self.shows(text)
            else:
                assert language == "console"
                for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                    command, _, shown = exchange.partition("\n")
                    self.type(command, may_fail)
                    self.shows(shown)

    def close(self):
        signal_each(family_of(self._shell.pid), signal.SIGKILL)
        with suppress(BrokenPipeError):
            self._shell.stdin.close()
        self._shell.wait()
        print(self.log.read_text())
