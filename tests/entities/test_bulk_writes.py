"""A write that bypasses the flush would lose its changes, so it is refused."""

from types import SimpleNamespace

import pytest
from sqlalchemy import ForeignKey, delete, event, insert, lambda_stmt, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, mapped_column, relationship

from wakeline import App, Refused
from wakeline.entities import Entities
from wakeline.entities.sqlalchemy import allow_bulk_writes, track_sessions


@pytest.fixture
def shop(outbox, engine):
    class Base(DeclarativeBase):
        pass

    class Note(Base):
        __tablename__ = "notes"
        id: Mapped[int] = mapped_column(primary_key=True)

    class Order(Base):
        __tablename__ = "orders"
        id: Mapped[int] = mapped_column(primary_key=True)
        total: Mapped[int]
        note_id: Mapped[int | None] = mapped_column(ForeignKey("notes.id"))
        note: Mapped[Note | None] = relationship(post_update=True)

    track_sessions(orders := Entities(App(), outbox=outbox).register(Order, "order"))
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add(Order(id=1, total=1, note=Note(id=1)))
    return SimpleNamespace(Order=Order, Note=Note, orders=orders)


def writes(order, dialect):
    old, new = {"id": 1, "total": 2}, {"id": 2, "total": 2}
    upsert = {"sqlite": sqlite, "postgresql": postgresql}[dialect].insert(order).values(old)
    statements = (
        update(order).values(total=2),
        update(aliased(order)).values(total=2),
        delete(order),
        insert(order).values(new),
        order.__table__.delete(),
        upsert.on_conflict_do_update(index_elements=["id"], set_={"total": 2}),
        select(order).from_statement(update(order).values(total=2).returning(order)),
        lambda_stmt(lambda: delete(order)),
    )
    return (
        *(lambda s, each=each: s.execute(each) for each in statements),
        lambda s: s.execute(insert(order), [new]),
        lambda s: s.execute(update(order), [old]),
        lambda s: s.query(order).update({"total": 2}),
        lambda s: s.query(order).delete(),
        lambda s: s.bulk_save_objects([order(**new)]),
        lambda s: s.bulk_insert_mappings(order, [new]),
        lambda s: s.bulk_update_mappings(order, [old]),
        lambda s: s.connection().execute(delete(order)),
    )


async def test_each_bulk_write_is_refused_unless_it_is_allowed(shop, engine, async_engine):
    def attempt(session, write):
        session.add(shop.Order(id=1, total=0))
        with pytest.raises(IntegrityError):  # A flush that failed is over too.
            session.flush()
        session.rollback()
        with pytest.raises(Refused, match=r"'order'.*allow_bulk_writes"):
            write(session)
        session.rollback()
        with allow_bulk_writes():
            write(session)
        session.rollback()

    for write in writes(shop.Order, engine.name):
        with Session(engine) as session:
            attempt(session, write)
        async with AsyncSession(async_engine) as session:
            await session.run_sync(attempt, write)


async def test_an_allowed_write_can_be_tracked_by_hand(shop, async_engine, outbox):
    raise_total = update(shop.Order).values(total=5).returning(shop.Order)
    async with AsyncSession(async_engine) as session, session.begin():
        await session.execute(insert(shop.Note).values(id=2))  # This table is not tracked.
        with allow_bulk_writes():
            for order in (await session.scalars(raise_total)).all():
                await shop.orders.atrack(session, "update", order)
        with pytest.raises(Refused):
            await session.execute(raise_total)
    assert shop.orders.read((await outbox.unpublished(9))[-1].envelope).state.total == 5


def test_a_bulk_write_from_a_hook_of_the_flush_is_refused(shop, engine):
    @event.listens_for(shop.Note, "after_insert")
    def count(_, connection, note):
        connection.execute(update(shop.Order).values(total=2))

    with Session(engine) as session, pytest.raises(Refused):  # noqa: PT012
        session.add(shop.Note(id=2))
        session.flush()
