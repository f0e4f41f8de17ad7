"""What `wakeline dev` does about schedules that its app does not declare."""

import shlex

from wakeline import App, WakelineError
from wakeline_broker.cli.terminal import say


class LeftoverSchedules:
    """Removes a schedule only if it saw the line go, and the store is the folder's own.

    Any other may belong to a deployment whose workers are down, so it is only pointed out, once.
    """

    def __init__(self, app: App, *, own_store: bool) -> None:
        self._app = app
        self._own_store = own_store
        self._declared: frozenset[str] = frozenset()
        self._mentioned: set[str] = set()

    def review(self, declared: frozenset[str]) -> None:
        deleted, self._declared = self._declared - declared, declared
        try:
            for schedule in list(self._app.admin.schedules()):
                if schedule.id in declared or schedule.declared:
                    continue
                if self._own_store and schedule.id in deleted:
                    self._app.admin.remove_schedule(schedule.id)
                    say(f"Removed the schedule {schedule.id!r}, as its line is gone.")
                elif not schedule.paused and schedule.id not in self._mentioned:
                    self._mentioned.add(schedule.id)
                    say(
                        f"The schedule {schedule.id!r} still ticks, though no worker declares it; "
                        f"`wakeline schedules remove {shlex.quote(schedule.id)}` removes it."
                    )
        except WakelineError as error:
            say(f"Cannot check for schedules that are no longer declared: {error}")
