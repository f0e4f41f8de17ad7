"""The repository on SQLAlchemy. This module needs `pip install 'wakeline[sqlalchemy]'`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from sqlalchemy import Table
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

from wakeline.entities.bulk_writes import allow_bulk_writes
from wakeline.entities.change import Kind
from wakeline.entities.entity_type import EntityType
from wakeline.entities.repository import EntityExists, EntityNotFound, Repository
from wakeline.entities.session_hooks import is_tracked, mapped_model, track_sessions
from wakeline.errors import DefinitionError

__all__ = ["SqlAlchemyRepository", "allow_bulk_writes", "track_sessions"]

E = TypeVar("E")


class SqlAlchemyRepository(Repository[E]):
    """Keeps a mapped class's columns. What it returns belongs to no session.

    On an engine each call is a transaction. On a session it joins that session's, and the
    caller commits.
    """

    def __init__(self, entity_type: EntityType[E], bind: AsyncEngine | AsyncSession) -> None:
        if not isinstance(bind, AsyncEngine | AsyncSession):
            given = type(bind).__name__
            raise DefinitionError(f"bind's type is {given}; give an AsyncEngine or AsyncSession")
        self._type = entity_type
        self._model = mapped_model(entity_type)
        self._bind = bind
        if entity_type.key != self._model.key:
            raise DefinitionError(f"a repository goes by primary key; drop key={entity_type.key}")

    async def initialise(self) -> None:
        tables = [table for table in self._model.mapper.tables if isinstance(table, Table)]
        async with self._session() as session:
            connection = await session.connection()
            await connection.run_sync(tables[0].metadata.create_all, tables)

    async def insert(self, entity: E) -> E:
        row: E = self._model.mapper.class_manager.new_instance()
        self._copy(entity, row)
        known = all(vars(row).get(name) is not None for name in self._type.key)
        id = self._type.id_of(row) if known else None
        if known and await self.get(id) is not None:
            raise EntityExists.of(self._type, id)
        try:
            async with self._session() as session:
                session.add(row)
                return await self._flush(session, Kind.INSERT, row)
        except IntegrityError as error:
            # Either a concurrent insert won, or it is another constraint's error.
            if known and isinstance(self._bind, AsyncEngine) and await self.get(id) is not None:
                raise EntityExists.of(self._type, id) from error
            raise

    async def update(self, entity: E) -> E:
        id = self._type.id_of(entity)
        values = self._model.load(vars(entity))  # Locking reloads an entity that is the session's.
        async with self._session() as session:
            row = await self._lock(session, id)
            self._copy(values, row)
            return await self._flush(session, Kind.UPDATE, row)

    async def delete(self, id: object) -> None:
        async with self._session() as session:
            row = await self._lock(session, id)
            last = await self._read(session, id)
            await session.delete(row)
            await session.flush()
            if last is not None and not is_tracked(self._type):
                await self._type.atrack(session, Kind.DELETE, last)

    async def get(self, id: object) -> E | None:
        async with self._session() as session:
            await session.flush()
            return await self._read(session, id)

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[AsyncSession]:
        if isinstance(self._bind, AsyncSession):
            yield self._bind
        else:
            async with AsyncSession(self._bind) as session, session.begin():
                yield session

    async def _lock(self, session: AsyncSession, id: object) -> E:
        row = await session.get(
            self._model.cls, self._type.check_id(id), with_for_update=True, populate_existing=True
        )
        if row is None:
            raise EntityNotFound.of(self._type, id)
        return row

    async def _read(self, session: AsyncSession, id: Any) -> E | None:
        self._type.check_id(id)
        connection = await session.connection()
        return await connection.run_sync(self._model.read, id if isinstance(id, tuple) else (id,))

    async def _flush(self, session: AsyncSession, kind: Kind, row: E) -> E:
        await session.flush()
        stored = await self._read(session, self._type.id_of(row))
        if stored is None:
            raise EntityNotFound.of(self._type, self._type.id_of(row))
        if not is_tracked(self._type):
            await self._type.atrack(session, kind, stored)
        return stored

    def _copy(self, source: E, target: E) -> None:
        """Leaves out what was never set, so that defaults and present values stand."""
        for name in self._model.columns.keys() & vars(source).keys():
            setattr(target, name, vars(source)[name])
