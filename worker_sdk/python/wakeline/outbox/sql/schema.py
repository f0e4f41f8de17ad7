"""The outbox's tables: their name and their scripts."""

import re

from wakeline.errors import Refused
from wakeline_database.schema import VersionedSchema


class OutboxSchema(VersionedSchema):
    scripts_folder = "wakeline.outbox.sql/scripts/{engine}"
    version_table = "outbox_version"
    title = "the outbox in"
    absence = "there is no outbox in the schema"
    migrate_command = "run `wakeline schema migrate --outbox-only --store URL{option}`"


def check_schema(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        message = f"schema is {name!r}; use up to 63 ASCII letters, digits and underscores"
        raise Refused(f"{message}, and do not start with a digit", field="schema")
    return name
