"""A node takes no more runs than it can open sockets and pipes for."""

import logging
import resource

from jobs.actions.base import SPARE_SHARE, Lane

log = logging.getLogger(__name__)

WANTED = 32_768  # The usual limit of 1024 is fewer than a node's calls.
OWN = 64  # For the database, the broker, lookups, and files that are open for a moment.
PER_RUN = {Lane.CALL: 1 + SPARE_SHARE, Lane.PROCESS: 3, Lane.WORKER: 2}


def raise_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY:
        soft = max(soft, WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return WANTED if soft == resource.RLIM_INFINITY else soft


def fit(capacity: dict[Lane, int], limit: int) -> dict[Lane, int]:
    """Calls give way first, as they are by far the most, but keep half of what there is."""
    needs = {lane: size * PER_RUN[lane] for lane, size in capacity.items()}
    if sum(needs.values()) <= (available := limit - OWN):
        return capacity
    others = sum(needs.values()) - needs[Lane.CALL]
    for_calls = min(needs[Lane.CALL], max(available - others, available / 2))
    shares = dict.fromkeys(needs, min(1, (available - for_calls) / others))
    shares[Lane.CALL] = for_calls / needs[Lane.CALL]
    fitted = {lane: max(1, int(size * shares[lane])) for lane, size in capacity.items()}
    log.warning(
        "only %s files may be open (ulimit -n), so this node holds %s calls, %s processes and %s"
        " Python functions at once. Raise the limit to %s for all that it was asked to hold",
        *(limit, fitted[Lane.CALL], fitted[Lane.PROCESS], fitted[Lane.WORKER]),
        int(sum(needs.values())) + OWN + 1,
    )
    return fitted
