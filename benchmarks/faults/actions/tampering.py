"""Damage that no scheduler could make good, to show that the checks notice it."""

from benchmarks.faults.actions.actor import Actor

LATEST_SUCCESS = """id = (SELECT max(run.id) FROM jobs_run run JOIN jobs_job job ON job.id = job_id
    WHERE name = 'default' AND state = 'succeeded' AND cause = 'clock')"""


def forget_result(actor: Actor) -> None:
    actor.cluster.rig.sql(f"""
        UPDATE jobs_run SET state = 'waiting', owner = NULL, started_at = NULL, finished_at = NULL
        WHERE {LATEST_SUCCESS}""")


def drop_planned_runs(actor: Actor) -> None:
    actor.cluster.rig.sql("""
        DELETE FROM jobs_run WHERE state = 'waiting' AND cause = 'clock'
        AND scheduled_for = date_trunc('second', now()) + interval '2 s'""")


def tamper(actor: Actor) -> None:
    forget_result(actor)
    drop_planned_runs(actor)


ACTIONS = {tamper: 1}
