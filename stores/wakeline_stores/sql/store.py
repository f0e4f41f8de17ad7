"""The shared store: its parts put together, behind the check of the schema."""

import asyncio
from abc import abstractmethod

from wakeline_broker.contract import HistoryPolicy
from wakeline_stores.sql.admission import SqlAdmission
from wakeline_stores.sql.agenda import SqlAgenda
from wakeline_stores.sql.audit import SqlAudit
from wakeline_stores.sql.backlog import SqlBacklog
from wakeline_stores.sql.clock import SqlClock
from wakeline_stores.sql.deletion import SqlDeletion
from wakeline_stores.sql.feed import SqlFeed
from wakeline_stores.sql.graphs import SqlGraphs
from wakeline_stores.sql.jobs import SqlJobs
from wakeline_stores.sql.leases import SqlLeases
from wakeline_stores.sql.observers import SqlObservers
from wakeline_stores.sql.queues import SqlQueues
from wakeline_stores.sql.receipts import SqlReceipts
from wakeline_stores.sql.schedules import SqlSchedules
from wakeline_stores.sql.schema import Schema
from wakeline_stores.sql.search import SqlSearch
from wakeline_stores.sql.surveys import SqlSurveys
from wakeline_stores.sql.suspects import SqlSuspects
from wakeline_stores.sql.tallies import SqlTallies
from wakeline_stores.sql.timelines import SqlTimelines
from wakeline_stores.sql.upkeep import SqlUpkeep
from wakeline_stores.sql.workers import SqlWorkers


class SqlStore(
    SqlJobs,
    SqlAdmission,
    SqlAgenda,
    SqlAudit,
    SqlBacklog,
    SqlSuspects,
    SqlClock,
    SqlDeletion,
    SqlGraphs,
    SqlQueues,
    SqlReceipts,
    SqlSchedules,
    SqlSearch,
    SqlSurveys,
    SqlUpkeep,
    SqlTimelines,
    SqlTallies,
    SqlLeases,
    SqlFeed,
    SqlObservers,
    SqlWorkers,
):
    supports_transactional_enqueue = False

    def __init__(self, schema: Schema, history_policy: HistoryPolicy, auto_migrate: bool) -> None:
        self.schema = schema
        self.history_policy = history_policy
        self._auto_migrate = auto_migrate
        self._verified = False
        self._verifying = asyncio.Lock()

    @abstractmethod
    async def _version(self) -> int | None:
        """The stored schema's version, if there is one. Changes nothing."""

    @abstractmethod
    async def migrate(self) -> None: ...

    def schema_scripts(self) -> list[str]:
        return self.schema.scripts()

    async def verify(self) -> None:
        if self._auto_migrate:
            await self.migrate()
        self.schema.check(await self._version())
        self._verified = True

    async def _verify_once(self) -> None:
        if not self._verified:
            async with self._verifying:
                if not self._verified:
                    await self.verify()
