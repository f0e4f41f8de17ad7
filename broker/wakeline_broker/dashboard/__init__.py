"""The dashboard, and the API that its extensions use."""

from wakeline_broker.access import Permission, Principal
from wakeline_broker.core.refusal import Refusal
from wakeline_broker.dashboard.extension_api import (
    Action,
    Banner,
    Extension,
    NavEntry,
    Page,
    Submission,
    Values,
    Visit,
)
from wakeline_broker.dashboard.extensions import ExtensionError
from wakeline_broker.dashboard.mounting import Dashboard
from wakeline_broker.dashboard.operations import Operations
from wakeline_broker.dashboard.reads import Reads

__all__ = [
    "Action",
    "Banner",
    "Dashboard",
    "Extension",
    "ExtensionError",
    "NavEntry",
    "Operations",
    "Page",
    "Permission",
    "Principal",
    "Reads",
    "Refusal",
    "Submission",
    "Values",
    "Visit",
]
