"""A queue's limits hold at every position of the feed."""

from collections import defaultdict
from collections.abc import Iterator

from torture.declared import BURST, CONCURRENCY, PER_KEY, RATE
from torture.evidence import ENDED, Evidence

# The snapshot rounds times to this.
_PRECISION = 0.001


def the_concurrency_limit_holds(run: Evidence) -> Iterator[str]:
    return _crowding(run, "limited", CONCURRENCY, by_key=False)


def the_limit_per_key_holds(run: Evidence) -> Iterator[str]:
    return _crowding(run, "keyed", PER_KEY, by_key=True)


def _crowding(run: Evidence, queue: str, limit: int, *, by_key: bool) -> Iterator[str]:
    leased: defaultdict[str, set[str]] = defaultdict(set)
    for move in run.moves:
        if move.queue != queue:
            continue
        live = leased[group := move.key if by_key else queue]
        if move.state != "leased":
            live.discard(move.job)
            continue
        live.add(move.job)
        if len(live) > limit:
            yield f"{move.job} made {len(live)} live leases for {group}, whose limit is {limit}"


def the_rate_holds(run: Evidence) -> Iterator[str]:
    """No stretch of time has more starts than the burst, plus the rate times its length."""
    tokens, latest = float(BURST), 0.0
    suspended = set()
    for move in run.moves:
        if move.reason == "suspended":
            suspended.add(move.job)
        elif move.job in suspended:
            suspended.remove(move.job)  # The claim that resumes a job is no start.
        elif move.queue == "rated" and move.state == "leased":
            # A clock that is set back earns nothing until it has caught up.
            tokens = min(BURST, tokens + max(0, move.when - latest) * RATE) - 1
            latest = max(latest, move.when)
            if tokens < -2 * _PRECISION * RATE:
                yield f"{move.job} started {-tokens / RATE:.3f} s sooner than the rate allows"


def ordered_keys_run_one_at_a_time_in_order(run: Evidence) -> Iterator[str]:
    """Only a key's oldest unfinished job starts, and an enqueuer's jobs age in the order sent."""
    unfinished: defaultdict[str, dict[str, None]] = defaultdict(dict)
    sent = {job: (who, place) for place, (who, job) in enumerate(run.read("orders"))}
    latest: dict[tuple[str, str], int] = {}
    for move in run.moves:
        if move.queue != "ordered":
            continue
        line = unfinished[move.key]
        if move.reason == "enqueued":
            line[move.job] = None
            if move.job in sent:
                who, place = sent[move.job]
                if place < latest.get((who, move.key), 0):
                    yield f"{move.job} was stored behind a job of {move.key} that was sent after it"
                latest[who, move.key] = place
        elif move.reason == "requeued":
            line[move.job] = None
        elif move.state in ENDED:
            line.pop(move.job, None)
        elif move.state == "leased" and (first := next(iter(line), None)) != move.job:
            yield f"{move.job} started while {first} was first in {move.key}"
