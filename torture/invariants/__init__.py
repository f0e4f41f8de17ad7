"""What must hold after any run. An invariant yields a sentence for each breach."""

from collections.abc import Callable, Iterator

from torture.evidence import Evidence
from torture.invariants import (
    dependencies,
    durable,
    feed,
    fences,
    flow,
    jobs,
    poison,
    rewinds,
    schedules,
)

INVARIANTS: list[Callable[[Evidence], Iterator[str]]] = [
    jobs.nothing_crashed_or_stuck,
    jobs.no_acknowledged_job_is_lost,
    jobs.no_job_is_doubled,
    jobs.every_job_ends_as_it_should,
    jobs.cancels_hold,
    jobs.each_requeue_is_done_once,
    poison.poison_jobs_are_dead_lettered,
    poison.only_expiries_in_isolation_dead_letter_a_job,
    fences.no_outcome_is_recorded_twice,
    fences.no_stale_outcome_is_applied,
    fences.each_output_is_from_the_last_lease,
    fences.checkpoints_are_fenced_and_kept,
    feed.the_feed_tells_each_life_whole,
    feed.observers_see_the_feed_in_order,
    rewinds.no_position_names_two_transitions,
    rewinds.a_rewind_that_shows_is_told,
    rewinds.only_what_was_lost_is_called_lost,
    flow.the_concurrency_limit_holds,
    flow.the_limit_per_key_holds,
    flow.the_rate_holds,
    flow.ordered_keys_run_one_at_a_time_in_order,
    schedules.each_tick_is_one_job_or_a_recorded_skip,
    schedules.ticks_overlap_only_if_allowed,
    dependencies.no_child_moves_before_its_parents,
    dependencies.each_child_is_resolved_once,
    dependencies.workflows_are_stored_whole,
    durable.no_wake_up_is_lost,
    durable.no_entry_is_stale_or_made_again,
    durable.handlers_are_given_what_is_recorded,
    durable.no_subjob_is_doubled_or_missing,
    durable.each_signal_is_kept_or_received_once_in_order,
    durable.output_has_no_gaps,
    durable.readers_see_the_output_whole,
]
