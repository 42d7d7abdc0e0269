"""Watch a run from a terminal: its output as it comes, then each retry, then the outcome."""

import re
import time
from typing import Any

from jobs.actions.output import HEAD_BYTES, TAIL_BYTES
from jobs.management.api import Api, Unavailable
from jobs.management.base import Failure
from jobs.management.step_tail import StepTail
from jobs.management.terminal import printable, remark

FIRST_POLL_SECONDS = 0.05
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


def announce_and_follow(api: Api, number: int, subject: str, wait: bool) -> None:
    remark(f"Run {number} of {subject} is queued.")
    if wait:
        follow(api, number)
    else:
        print(number)


def follow(api: Api, number: int) -> None:
    """Print its output and its retries' until the last attempt ends.

    Returns on success. Otherwise exits with the job's own exit code, or else with 1.
    """
    try:
        while (run := _watch(api, number))["next_attempt"]:
            number = run["next_attempt"]
            remark(f"{_outcome(run)}. Attempt {run['attempt'] + 1} is run {number}.")
    except KeyboardInterrupt:
        remark(f"Run {number} goes on. To stop it: tickwell cancel {number}")
        raise
    except Unavailable as error:
        advice = f"Run {number} is unaffected. To follow it again: tickwell output {number} --wait"
        raise Failure(f"{error}\n{advice}", 1) from error
    if run["state"] != "succeeded":
        code = run["exit_code"] if run["state"] == "failed" else None
        raise Failure(_outcome(run), code if code and 0 < code < 256 else 1)
    remark(_outcome(run))


def _watch(api: Api, number: int) -> Any:
    stream, steps, told = OutputTail(), StepTail(api), ""
    warn_at = time.monotonic() + WARN_AFTER_SECONDS
    pause = FIRST_POLL_SECONDS
    while True:
        run = api.get("runs", number, explain=time.monotonic() > warn_at)
        ended = run["finished_at"] is not None
        print(printable(stream.unseen_part(run["output"], ended)), end="", flush=True)
        steps.show_news(run)
        if ended:
            return run
        # A countdown is told once, and not again at each tick.
        if (why := run["waiting_for"]) and (cause := COUNTDOWN.sub("", why)) != told:
            told = cause
            remark(f"Run {number} is waiting: {why}")
        time.sleep(pause)
        pause = min(pause * 1.5, api.transport.poll_seconds)


def _outcome(run: dict[str, Any]) -> str:
    where = f" on {run['node']}" if run["node"] and not run["is_workflow"] else ""
    why = f": {run['reason']}" if run["reason"] else ""
    was = "" if run["state"] in ("succeeded", "failed", "timed_out") else "was "
    return f"Run {run['id']} {was}{run['state'].replace('_', ' ')}{where}{why}"
