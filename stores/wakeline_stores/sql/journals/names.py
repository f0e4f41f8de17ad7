"""In `waiting` and `lanes`, a job with entries stands under a name that no worker can declare.

So a worker that keeps no journals passes over it at no cost. The marks of a suspect and of an
unread job are added to this name.
"""

MARK = "\x1d"  # Labels hold no control characters.


def journal_name(name: str) -> str:
    return name + MARK


def with_journal_names(kinds: str) -> str:
    """The SQL for the queues and names in the table `kinds`, and for their jobs with entries."""
    return f"""
        SELECT queue, name FROM {kinds}
        UNION ALL
        SELECT queue, name || '{MARK}' FROM {kinds}
        WHERE (SELECT true FROM wl.waiting w WHERE w.name = {kinds}.name || '{MARK}'
               AND w.queue = {kinds}.queue AND NOT w.awaiting LIMIT 1)"""
