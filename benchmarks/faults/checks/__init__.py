"""The promises. Each check takes the evidence, and yields a sentence for each violation.

They judge order and counts, and never lateness, so that a busy machine can't change the verdict.
"""

from benchmarks.faults.checks import accounted, limits, once, outcomes, requests, values, workflows

CHECKS = (
    once.started_once,
    once.deliveries_run_once,
    once.never_early,
    once.calls_are_in_the_history,
    once.attempts_were_asked_for,
    once.runs_follow_edits,
    once.calls_follow_their_connection,
    accounted.only_due_slots_run,
    accounted.slots_are_accounted_for,
    accounted.pauses_name_their_author,
    accounted.failures_are_tried_again,
    accounted.followers_follow_once,
    accounted.deliveries_have_their_runs,
    accounted.delays_are_kept,
    outcomes.nothing_is_stuck,
    outcomes.outcomes_have_causes,
    outcomes.unexpected_replies_fail,
    outcomes.unbegun_runs_are_not_lost,
    limits.no_overlap,
    limits.pools_are_respected,
    limits.rates_are_kept,
    limits.runs_are_placed,
    limits.max_runs_is_respected,
    requests.manual_runs_are_made,
    requests.cancels_hold,
    requests.backfills_cover_their_range,
    requests.tasks_run_once,
    requests.moved_tasks_run_once,
    workflows.workflows_go_on_as_they_began,
    workflows.steps_start_once,
    workflows.steps_wait_for_their_needs,
    workflows.workflows_run_their_steps,
    workflows.cancels_stop_workflows,
    workflows.items_keep_to_their_limits,
    workflows.kept_steps_are_not_repeated,
    values.outputs_arrive_whole,
    values.followers_get_their_leaders_values,
    values.watermarks_never_go_back,
)
