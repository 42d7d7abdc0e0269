"""A crontab, read as Debian's cron reads it: a job for each line."""

import json
import re
import shlex
from pathlib import PurePosixPath

from jobs.converters.conversion import Conversion, Written, digest, literal
from jobs.schedules.instants import zone_named

LONGEST_CRONTAB_LINE = 10_000
SETTING = re.compile(r"""(?P<name>[^\s="']+|"[^"]*"|'[^']*')[ \t]*=[ \t]*(?P<value>.*)""")
ENTRY = re.compile(r"(?P<when>@\S+|(?:\S+[ \t]+){4}\S+)[ \t]+(?P<rest>\S.*)")
USER_COLUMN = re.compile(r"(?P<user>\w[\w.@$-]*)[ \t]+(?P<rest>\S.*)")
# A sixth or seventh field is a weekday or a year, in Quartz, Spring and their like.
TIME_FIELD = re.compile(
    r"(?:[*?\d]|mon|tue|wed|thu|fri|sat|sun|(?-i:L))(?:[*\d/,#L-]|mon|tue|wed|thu|fri|sat|sun)*",
    re.IGNORECASE,
)
# No mail after a success (-n), no line in the log (-q), and one run at a time (-s).
OPTIONS = re.compile(r"(?:-[nqs]+[ \t]+)+(?=\S)")
BEFORE_INPUT = re.compile(r"((?:\\.?|[^\\%])*+)%?(.*)")
# A column heading or a line that was switched off says nothing about the job below it.
NOT_A_DESCRIPTION = re.compile(r"m\s+h\s|([\d*][\d*/,-]*\s+){3}|@\w+\s")
USUAL_ACCOUNTS = ("root", "www-data", "nobody", "apache", "ubuntu")

QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*+\"""")
# Also in `&>`, which Debian's /bin/sh reads as `&` and then `>`.
BACKGROUND = re.compile(r"(?<![&<>|])&(?!&)")
DETACHES = re.compile(
    r"&\s*\)|\b(setsid|disown|daemonize|start-stop-daemon|screen\s+-\w*d|tmux\s+new)|--daemon\b"
    r"|/etc/init\.d/\S+\s+(re)?start"
)
WAITING_SHELLS = ("sh", "bash", "dash", "ksh", "zsh")

MAIL = "no mail is sent: output is kept with each run, and an alert can report failures"
MEANINGS = {
    "MAILTO": MAIL,
    "CRON_TZ": "the lines below follow CRON_TZ, as in cronie; Debian's own cron ignores it",
    "TZ": "TZ reaches the commands below and, as in Debian's cron, does not move their times",
    "RANDOM_DELAY": "RANDOM_DELAY delays nothing here; give the triggers a jitter",
}


def read(content: bytes | str, conversion: Conversion) -> None:
    Crontab(conversion, has_users=False).read(content)


def read_system(content: bytes | str, conversion: Conversion) -> None:
    Crontab(conversion, has_users=True).read(content)


class Crontab:
    def __init__(self, conversion: Conversion, *, has_users: bool) -> None:
        self.conversion, self.has_users = conversion, has_users
        self.settings = {"SHELL": "/bin/sh", "PATH": "/usr/bin:/bin"}

    def read(self, content: bytes | str) -> None:
        self._state_assumptions()
        if isinstance(content, bytes):
            content = content.decode(json.detect_encoding(content), errors="replace")
        comment: list[str] = []
        for number, written in enumerate(re.split(r"\r\n?|\n", content), start=1):
            line, place = written.lstrip(" \t\ufeff"), f"line {number}"
            if line.startswith("#"):
                words = line.strip("# \t\N{NO-BREAK SPACE}")
                comment.append(words)
                if not words or NOT_A_DESCRIPTION.match(words):
                    comment = []
                continue
            if line.strip():
                with self.conversion.entry(place, line.rstrip()):
                    self._read_line(place, line, "\n".join(comment))
            comment = []

    def _state_assumptions(self) -> None:
        note, options = self.conversion.note, self.conversion.options
        if not options.node:
            note("", "the jobs are not pinned to a node, so any machine may run them; name a node")
        note("", f"commands run as the account that runs the node, taken to be {options.user}")
        note("", "unlike cron, a run ends whatever its command leaves running in the background")

    def _read_line(self, place: str, line: str, comment: str) -> None:
        if len(line) > LONGEST_CRONTAB_LINE:
            raise ValueError(f"it is longer than {LONGEST_CRONTAB_LINE:,} characters")
        if "\ufffd" in line:
            raise ValueError("it is not UTF-8 text; save the file as UTF-8")
        if "\N{NO-BREAK SPACE}" in line:
            self.conversion.note(place, "it has a no-break space, which does not separate words")
        if setting := SETTING.fullmatch(line.rstrip(" \t")):
            self._set(place, _unquoted(setting["name"]), _unquoted(setting["value"]))
        elif entry := ENTRY.fullmatch(line):
            self._add(place, entry["when"], entry["rest"], comment)
        else:
            raise ValueError("it is neither NAME=value nor five time fields and a command")

    def _set(self, place: str, name: str, value: str) -> None:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} can't be the name of a variable")
        self.settings[name] = value.rstrip(" \t")
        if self.settings[name] != value:
            self.conversion.note(place, "as in Debian's cron, the blanks at its end are dropped")
        if value and name in MEANINGS:
            self.conversion.note(place, MEANINGS[name])

    def _add(self, place: str, when: str, rest: str, comment: str) -> None:
        options, reasons = self.conversion.options, list[str]()
        user, rest = self._user_and_rest(rest, reasons)
        rest = _without_options(rest, reasons)
        command, stdin = _split_input(rest)
        zone = self.settings.get("CRON_TZ") or options.timezone
        try:
            zone_named(zone)
        except ValueError as error:
            reasons.append(f"CRON_TZ: {error}")
            zone = options.timezone
        triggers = [{"cron": when, "dialect": "unix", "timezone": zone, "misfire": "skip"}]
        if when == "@reboot":
            reasons.append("it ran at @reboot, and a cluster has no one moment of starting")
            triggers = []
        job: Written = {
            # Only the command is hashed, so a new time or setting keeps the job's name.
            "name": f"{_program(command)}-{digest(rest.rstrip())}",
            "description": comment,
            "shell": {
                "command": self._awaited(place, command, reasons),
                "stdin": literal(stdin),
                "program": shlex.quote(self.settings["SHELL"]),
                "cwd": self.settings.get("HOME") or "~",
                "env": {k: literal(v) for k, v in (self.settings | {"LOGNAME": user}).items()},
            },
            "triggers": triggers,
            "overlap": "allow",
        }
        self.conversion.add(place, job, reasons)

    def _user_and_rest(self, rest: str, reasons: list[str]) -> tuple[str, str]:
        if TIME_FIELD.fullmatch(word := rest.split()[0]):
            raise ValueError(f"{word!r} looks like one more time field, and a crontab has five")
        ours, column = self.conversion.options.user, USER_COLUMN.fullmatch(rest)
        if not self.has_users:
            if column and column["user"] in (*USUAL_ACCOUNTS, ours):
                reasons.append(f"its command starts with {column['user']}, as in a system crontab")
            return ours, rest
        if not column:
            raise ValueError("it needs a user and then a command; is this a user's crontab?")
        if column["user"] != ours:
            reasons.append(f"it ran as {column['user']}, and would now run as {ours}")
        return column["user"], column["rest"]

    def _awaited(self, place: str, command: str, reasons: list[str]) -> str:
        """Make the command wait for its background processes, or add a reason to pause the job.

        Cron lets such processes live on, but the end of a run kills them.
        """
        bare = QUOTED.sub("", command)
        can_wait = PurePosixPath(self.settings["SHELL"]).name in WAITING_SHELLS
        if DETACHES.search(command) or (BACKGROUND.search(bare) and not can_wait):
            reasons.append("it seems to leave a process running, which would end with the run")
        elif BACKGROUND.search(bare):
            self.conversion.note(place, "the run waits for what & starts, by `trap wait EXIT`")
            return f"trap wait EXIT; {command}"
        return command


def _unquoted(text: str) -> str:
    if not text.startswith(("'", '"')):
        return text
    if text.find(text[0], 1) != len(text) - 1:
        raise ValueError("a value that starts with a quote must end at the matching one")
    return text[1:-1]


def _without_options(rest: str, reasons: list[str]) -> str:
    if options := OPTIONS.match(rest):
        given, rest = " ".join(options[0].split()), rest[options.end() :]
        reasons.append(f"it had {given}, an option of cronie or of BSD's cron, which is dropped")
    if rest.startswith("-"):
        raise ValueError(f"its command starts with {rest.split()[0]!r}, which is not a program")
    return rest


def _split_input(text: str) -> tuple[str, str]:
    """The first bare % starts standard input, where later ones are line breaks."""
    parts = BEFORE_INPUT.fullmatch(text)
    assert parts
    command = re.sub(r"\\([%\\])", r"\1", parts[1])
    if not (trimmed := command.rstrip(" \t")).endswith("\\"):
        command = trimmed
    stdin = re.sub(r"\\?%", lambda found: "\n" if found[0] == "%" else "%", parts[2])
    return command, f"{stdin}\n" if stdin and not stdin.endswith("\n") else stdin


def _program(command: str) -> str:
    """The word that people would know the job by: its script, or else its program."""
    last_step = re.split(r"&&|\|\|", re.split(r"[>#;]|(?<!\|)\|(?!\|)", command)[0])[-1]
    words = [PurePosixPath(word.strip("'\"(){}")) for word in last_step.split() if "=" not in word]
    scripts = [word for word in words if word.suffix in (".sh", ".py", ".php", ".rb", ".pl", ".js")]
    stem = next((word.stem for word in (*scripts, *words) if word.stem), "")
    return re.sub(r"\W+", "-", stem).strip("-")[:40] or "command"
