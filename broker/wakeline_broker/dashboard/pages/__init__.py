"""The dashboard's own pages."""

from pathlib import Path

from wakeline_broker.dashboard.extension_api import Extension, NavEntry
from wakeline_broker.dashboard.pages import (
    audit,
    durable,
    job_actions,
    jobs,
    lists,
    overview,
    queues,
    search,
)

_SECTIONS = ("Queues", "Jobs", "Failures", "Workers", "Schedules", "Observers")

EXTENSION = Extension(
    navigation=[
        NavEntry("Overview", "/"),
        *(NavEntry(label, f"/{label.lower()}") for label in _SECTIONS),
        NavEntry("Audit log", "/audit"),
    ],
    pages=[*overview.PAGES, *queues.PAGES, *search.PAGES, *jobs.PAGES, *lists.PAGES, *audit.PAGES],
    actions=[*queues.ACTIONS, *job_actions.ACTIONS, *durable.ACTIONS, *lists.ACTIONS],
    templates=Path(__file__).parent / "templates",
)
