"""The outbox's tables, which both the SDK and the stores migrate.

A script after the first grants SELECT on `outbox_version` and `outbox_compatibility` to PUBLIC, so
that every writer can check them. In the latter it records its `version`, and the `oldest` whose
writers and relays can still use the tables.
"""

from wakeline_database.schema import VersionedSchema


class OutboxSchema(VersionedSchema):
    scripts_folder = "wakeline_database.outbox/{engine}"
    version_table = "outbox_version"
    compatibility_table = "outbox_compatibility"
    title = "the outbox in"
    absence = "there is no outbox in the schema"
    migrate_command = "run `wakeline schema migrate --outbox-only --store URL{option}`"
