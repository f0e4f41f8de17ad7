"""The outbox's tables, and the check of their schema's name."""

import re

from wakeline.errors import Refused
from wakeline_database.outbox import OutboxSchema

__all__ = ["OutboxSchema", "check_schema"]


def check_schema(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        message = f"schema is {name!r}; use up to 63 ASCII letters, digits and underscores"
        raise Refused(f"{message}, and do not start with a digit", field="schema")
    return name
