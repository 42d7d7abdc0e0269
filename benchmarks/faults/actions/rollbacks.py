"""An editor who thinks better of an edit, and rolls the job back."""

import time

from benchmarks.faults.actions.actor import Actor
from benchmarks.faults.actions.edits import a_job, replace_work, retime
from benchmarks.faults.jobs import JOBS


def roll_back(actor: Actor) -> bool:
    """Over one edit or two. A request whose reply is lost is repeated, and must act once."""
    if not actor.cluster.is_new:
        return False
    name = a_job(actor)
    good = actor.log.latest(("job", name))
    version = actor.api.surely("GET", f"jobs/{name}/status").body["version"]
    replace_work(actor, name)
    if JOBS[name].triggers[0] in ("cron", "every") and actor.chance.random() < 0.5:
        retime(actor, name)
    time.sleep(actor.chance.uniform(0, 1.5))
    with actor.log.changing({("job", name): good}):
        actor.api.surely("POST", f"jobs/{name}/rollback", {"to": version})
    return True


JOB_ACTIONS = {roll_back: 2}
