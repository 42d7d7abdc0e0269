"""Watch a run from a terminal: its output as it comes, then each retry, then the outcome."""

import re
import time

from django.core.management import CommandError

from jobs.actions.base import Lane
from jobs.actions.output import HEAD_BYTES, TAIL_BYTES
from jobs.engine.sql import database_now
from jobs.management.step_tail import StepTail
from jobs.management.terminal import printable, remark
from jobs.models import Run, State
from jobs.operations.access import Actor
from jobs.queries.runs import find_run
from jobs.queries.waiting import explain

COMMAND_POLL_SECONDS = 0.1
WARN_AFTER_SECONDS = 2  # A free node starts a run well within this.
COUNTDOWN = re.compile(r" in [\d.,]+ .*")
CUT = re.compile(r"\n\[… ([\d,]+) bytes cut …\]\n")


class OutputTail:
    """Finds what is new in each reading of a run's output, whose middle is cut as it grows."""

    def __init__(self) -> None:
        self._shown = 0  # In bytes of all that the job has printed.

    def unseen_part(self, output: str, ended: bool) -> str:
        if not (cut := CUT.search(output, HEAD_BYTES // 4)):
            # Half of a character, or of a CRLF, reads as something else until the rest comes.
            whole = (output if ended else output.rstrip("\ufffd\r")).encode()
            new, self._shown = whole[self._shown :], max(self._shown, len(whole))
            return new.decode(errors="replace")
        head, tail = output[: cut.start()].encode(), output[cut.end() :].encode()
        total = HEAD_BYTES + int(cut[1].replace(",", "")) + TAIL_BYTES
        unseen = total - max(self._shown, HEAD_BYTES)
        new, self._shown = head[self._shown :], total
        if unseen > TAIL_BYTES:
            new += f"\n[… {unseen - TAIL_BYTES:,} bytes cut …]\n".encode() + tail
        elif unseen > 0:
            new += tail[-unseen:]
        return new.decode(errors="replace")


def announce_and_follow(run: Run, wait: bool) -> None:
    remark(f"Run {run.pk} of {run.subject} is queued.")
    if wait:
        follow(run)
    else:
        print(run.pk)


def follow(run: Run) -> None:
    """Print its output and its retries' until the last attempt ends.

    Returns on success. Otherwise exits with the job's own exit code, or else with 1.
    """
    try:
        run = _watch(run)
        while retry := Run.objects.filter(slot=run.slot, attempt=run.attempt + 1).first():
            remark(f"{_outcome(run)}. Attempt {retry.attempt} is run {retry.pk}.")
            run = _watch(retry)
    except KeyboardInterrupt:
        remark(f"Run {run.pk} goes on. To stop it: tickwell cancel {run.pk}")
        raise
    if run.state != State.SUCCEEDED:
        exited = run.state == State.FAILED and run.lane != Lane.CALL
        code = run.code if exited and run.code and 0 < run.code < 256 else 1
        raise CommandError(printable(_outcome(run)), returncode=code)
    remark(_outcome(run))


def _watch(run: Run) -> Run:
    stream, steps, told = OutputTail(), StepTail(), ""
    warn_at = time.monotonic() + WARN_AFTER_SECONDS
    while True:
        ended = run.finished_at is not None
        print(printable(stream.unseen_part(run.output, ended)), end="", flush=True)
        steps.show_news(run)
        if ended:
            return run
        overdue = run.state == State.WAITING and time.monotonic() > warn_at
        if overdue:
            [(_, why)] = explain([run], database_now())
            # A countdown is told once, and not again at each tick.
            if (cause := COUNTDOWN.sub("", why)) != told:
                told = cause
                remark(f"Run {run.pk} is waiting: {why}")
        time.sleep(COMMAND_POLL_SECONDS)
        run = find_run(Actor.at_command_line(), run.pk)


def _outcome(run: Run) -> str:
    where = f" on {run.node}" if run.node and not run.is_workflow else ""
    why = f": {run.reason}" if run.reason else ""
    was = "" if run.state in (State.SUCCEEDED, State.FAILED, State.TIMED_OUT) else "was "
    return f"Run {run.pk} {was}{State(run.state).label.lower()}{where}{why}"
