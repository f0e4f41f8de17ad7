"""Makes `asyncio.all_tasks()` give a handler its own tasks only, as it would in a script.

Scripts end by cancelling or awaiting all tasks. On a loop that they share, that would reach other
jobs, the lifespans and the worker itself. asyncio has no way to hide a task, so importing this
replaces the function, before the app can import it by name. Outside a handler it is unchanged.
"""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from wakeline.worker.context import RunningJob, running_delivery, running_job

shared_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()
owners: WeakKeyDictionary[asyncio.Task[Any], RunningJob] = WeakKeyDictionary()


def current_owner() -> RunningJob | None:
    """The attempt or the delivery that is running."""
    return running_job.get(None) or running_delivery.get(None)


def _all_tasks(loop: asyncio.AbstractEventLoop | None = None) -> set[asyncio.Task[Any]]:
    tasks = asyncio.tasks.all_tasks(loop)
    loop, owner = loop or asyncio.get_running_loop(), current_owner()
    if owner is None or loop not in shared_loops:
        return tasks
    handlers = (asyncio.current_task(loop), getattr(owner, "task", None))
    return {task for task in tasks if owners.get(task) is owner or task in handlers}


asyncio.all_tasks = _all_tasks
