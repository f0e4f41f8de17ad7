"""`wakeline schema`."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import App, Parameter

from wakeline.outbox import SqlOutbox
from wakeline_broker.cli.commands.outbox import Table
from wakeline_broker.cli.options import option
from wakeline_broker.cli.terminal import CommandError, say
from wakeline_broker.contract import SchemaError, SchemaScripts, Store
from wakeline_broker.outbox import outbox_beside

schema = App(name="schema", help="Create, upgrade, check or print a store's schema.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Target(Table):
    store: Annotated[str, option("STORE", "A `sqlite:///` or `postgresql://` URL.")]
    outbox_only: Annotated[
        bool, option("OUTBOX_ONLY", "Only the outbox, for a database that holds no jobs.")
    ] = False


@schema.command
def migrate(*, target: Target) -> None:
    """Create the schema, or bring it up to date."""
    done: list[str] = []

    async def migrate_outbox(outbox: SqlOutbox) -> None:
        found = await outbox.database.version()
        await outbox.migrate()
        if outbox.database.schema.scripts(after=found):
            done.append(f"{'Upgraded' if found else 'Created'} the outbox in {target.schema!r}.")

    async def both(store: Store) -> None:
        try:
            await store.verify()
        except SchemaError as error:
            done.append(f"{'Upgraded' if error.found else 'Created'} the schema {target.schema!r}.")
        await store.migrate()
        if outbox := outbox_beside(store, target.schema):
            await migrate_outbox(outbox)

    if target.outbox_only:
        target.use_unchecked(migrate_outbox, create=True)
    else:
        target.use_store(both)
    say(" ".join(done) or f"The schema {target.schema!r} was up to date already.")


@schema.command
def verify(*, target: Target) -> None:
    """Exit with 1 unless the schema is the version that this Wakeline needs."""

    async def both(store: Store) -> None:
        await store.verify()
        if outbox := outbox_beside(store, target.schema):
            await outbox.initialise()

    if target.outbox_only:
        target.use_unchecked(SqlOutbox.initialise, create=False)
    else:
        target.use_store(both)
    say(f"The schema {target.schema!r} is up to date.")


@schema.command
def sql(*, target: Target) -> None:
    """Print the scripts that make the schema, for psql or sqlite3. Does not connect."""
    scripts: list[str] = []

    async def collect(store: Store) -> None:
        if not isinstance(store, SchemaScripts):
            raise CommandError("this store has no SQL scripts; run `wakeline schema migrate`")
        if not target.outbox_only:
            scripts.extend(store.schema_scripts())
        if outbox := outbox_beside(store, target.schema):
            scripts.extend(outbox.database.schema.scripts())

    target.use_store(collect)
    print("\n".join(scripts), end="")
