"""The shared store: its parts put together, behind the check of the schema."""

import asyncio
from abc import abstractmethod

from wakeline_broker.contract import HistoryPolicy
from wakeline_stores.sql.admin.audit import SqlAudit
from wakeline_stores.sql.admin.clock import SqlClock
from wakeline_stores.sql.admin.receipts import SqlReceipts
from wakeline_stores.sql.admin.schedules import SqlSchedules
from wakeline_stores.sql.admin.workers import SqlWorkers
from wakeline_stores.sql.claiming.agenda import SqlAgenda
from wakeline_stores.sql.claiming.backlog import SqlBacklog
from wakeline_stores.sql.claiming.leases import SqlLeases
from wakeline_stores.sql.claiming.queues import SqlQueues
from wakeline_stores.sql.claiming.suspects import SqlSuspects
from wakeline_stores.sql.claiming.tidying import SqlUpkeep
from wakeline_stores.sql.graphs.edges import SqlGraphs
from wakeline_stores.sql.history.feed import SqlFeed
from wakeline_stores.sql.history.observers import SqlObservers
from wakeline_stores.sql.history.surveys import SqlSurveys
from wakeline_stores.sql.history.timelines import SqlTimelines
from wakeline_stores.sql.jobs.deletion import SqlDeletion
from wakeline_stores.sql.jobs.enqueue import SqlAdmission
from wakeline_stores.sql.jobs.lookup import SqlJobs
from wakeline_stores.sql.jobs.search import SqlSearch
from wakeline_stores.sql.jobs.tallies import SqlTallies
from wakeline_stores.sql.schema import Schema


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
