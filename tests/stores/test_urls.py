import asyncio
import traceback
from contextlib import asynccontextmanager
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness.specimen import NOW, new_job
from wakeline import WakelineError
from wakeline.outbox import MemoryPublisher, Relay, SqlOutbox
from wakeline_broker.contract import StoreError
from wakeline_database.postgres.url import parse


def settings(url):
    return [dict(parse_qsl(urlsplit(dsn).query)) for dsn in parse(url).dsns]


@asynccontextmanager
async def closing_outbox(url):
    outbox = SqlOutbox(url)
    try:
        yield outbox
    finally:
        await outbox.close()


async def test_urls_from_other_tools_connect(postgres_url, make_store):
    rest = postgres_url.partition("://")[2]
    join = "&" if "?" in rest else "?"
    for url in (
        f"postgres://{rest}\n",
        f"postgresql+asyncpg://{rest}{join}prepared_statement_cache_size=0&ssl=prefer",
        f"postgresql+psycopg2://{rest}{join}connect_timeout=10&keepalives=1&channel_binding=prefer",
        f"postgresql://{rest}{join}pgbouncer=true&connection_limit=1&options=-c+work_mem%3D8MB",
        f"jdbc:postgresql://{rest}{join}ApplicationName=mine",
    ):
        assert await make_store(url).enqueue([new_job()], NOW) == [None]
        async with closing_outbox(url) as outbox:
            await outbox.migrate()
            assert await outbox.pending_count() == 0


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://u@a:1,[::1]:2,c/db", [("a", "1"), ("[::1]", "2"), ("c", None)]),
        ("postgresql://u@/db?host=a:1&host=b:2", [("a", "1"), ("b", "2")]),
        ("postgresql://u@/db?host=a,b&port=1,2", [("a", "1"), ("b", "2")]),
        ("postgresql://u@/db?host=/cloudsql/a:b:c", [("/cloudsql/a:b:c", None)]),
        ("postgresql://%2Frun%2Fpg:7/db", [("/run/pg", "7")]),
        ("postgresql:///db", [(None, None)]),
    ],
)
def test_hosts_are_read_in_every_spelling(url, expected):
    assert [(each.get("host"), each.get("port")) for each in settings(url)] == expected


@pytest.mark.parametrize("written", ["p@s#s:+[", "p%40s%23s%3A%2B%5B"])
def test_a_password_arrives_as_it_was_meant(written):
    [found] = settings(f"postgresql://me@corp:{written}@host/db")
    assert (found["user"], found["password"], found["host"]) == ("me@corp", "p@s#s:+[", "host")


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("ssl=require", "require"),
        ("ssl=true", "verify-full"),
        ("sslmode=no-verify", "require"),
        ("sslrootcert=system", "verify-full"),
        ("sslmode=require&channel_binding=require", "verify-full"),
    ],
)
async def test_a_demand_for_tls_is_never_weakened(
    query, mode, postgres_cluster, make_store, caplog
):
    url = f"{postgres_cluster.url}?{query}"
    assert settings(url)[0]["sslmode"] == mode
    assert ("channel_binding" in caplog.text) == ("channel_binding" in query)
    with pytest.raises(StoreError, match="rejected SSL upgrade"):
        await make_store(url).verify()


@pytest.mark.parametrize(
    "query",
    ["gssencmode=require", "require_auth=scram-sha-256", "sslmod=require", "ssl=1&sslmode=disable"],
)
def test_a_security_parameter_that_cannot_be_honoured_is_refused_by_name(query):
    with pytest.raises(StoreError, match=query.partition("=")[0]):
        parse(f"postgresql://host/db?{query}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@ADDRESS/db",
        "postgresql://me:hunter2/x@ADDRESS/db",
        "postgresql://me:1/hunter2@ADDRESS/db",
        "postgresql://me:1?hunter2=x@ADDRESS/db",
        "postgresql://me:x?hunter2@ADDRESS/db",
        "postgresql://me:[hunter2]@ADDRESS/db",
        "postgresql://me:hunter2/db",
        "postgresql://ADDRESS/db?password=x&hunter2",
        "postgresql://ADDRESS/db?password=x&hunter2=y",
        "postgresql://me:hunter2@ADDRESS/db?sslmode=wrong",
        "postgresql:/me:hunter2@ADDRESS/db",
        "mysql://me:hunter2@ADDRESS/db",
        "host=ADDRESS password=hunter2",
        "sqlite+pysqlcipher://:hunter2@/file.db",
    ],
)
async def test_no_error_or_traceback_shows_a_password(url, postgres_cluster, make_store):
    with pytest.raises(StoreError) as failure:
        await make_store(url.replace("ADDRESS", postgres_cluster.address)).verify()
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))
    assert "\n" not in str(failure.value)


def test_a_url_in_the_wrong_place_is_not_quoted_back(processes):
    misplaced = "postgresql://me:hunter2@host/db"
    command = processes.run("schema", "sql", "--store", "memory://", misplaced)
    assert command.returncode == 2
    assert "hunter2" not in command.output


async def test_hosts_that_are_down_or_silent_are_passed_over(
    stoppable_postgres, start_proxy, make_store, vacant_address
):
    address = urlsplit(stoppable_postgres.url).netloc.rpartition("@")[2]
    silent = start_proxy(address)
    silent.go_silent()
    url = stoppable_postgres.url.replace(address, f"{vacant_address},{silent.address},{address}")
    assert await make_store(f"{url}?connect_timeout=2").enqueue([new_job()], NOW) == [None]


async def test_a_missing_certificate_is_named_as_the_cause(postgres_cluster, make_store, tmp_path):
    url = f"{postgres_cluster.url}?sslmode=verify-full&sslrootcert={tmp_path / 'absent'}"
    with pytest.raises(StoreError, match="certificate, key or socket file is missing"):
        await make_store(url).verify()


@pytest.mark.parametrize("file", ["sslrootcert", "sslcert", "sslcrl", "PGSSLROOTCERT"])
async def test_a_missing_certificate_is_no_outage(
    file, postgres_cluster, make_store, tmp_path, monkeypatch
):
    url = f"{postgres_cluster.url}?sslmode=require"
    if file.isupper():
        monkeypatch.setenv(file, str(tmp_path / "absent"))
    else:
        url += f"&{file}={tmp_path / 'absent'}"
    if file == "sslcrl":  # It is read only beside an authority.
        url += "&sslrootcert=system"
    with pytest.raises(StoreError, match="file is missing") as fault:
        await (store := make_store(url)).verify()
    assert not store.is_transient(fault.value)
    async with closing_outbox(url) as outbox, asyncio.timeout(20):
        with pytest.raises(WakelineError, match="file is missing"):
            await Relay(outbox, MemoryPublisher()).run()


async def test_a_missing_socket_is_an_outage(tmp_path):
    async with closing_outbox(f"postgresql:///db?host={tmp_path}") as outbox:
        with pytest.raises(WakelineError, match="file is missing") as fault:
            await outbox.initialise()
        assert outbox.connection_fault(fault.value) == f"{tmp_path}:5432"


async def test_a_service_names_the_server(postgres_url, make_store, tmp_path, monkeypatch):
    [found] = settings(postgres_url)
    file = tmp_path / "pg_service.conf"
    file.write_text("[jobs]\n" + "".join(f"{name}={value}\n" for name, value in found.items()))
    monkeypatch.setenv("PGSERVICEFILE", str(file))
    # Should the service be ignored, there is no other server to fall back on.
    monkeypatch.setenv("PGHOST", str(tmp_path))
    assert await make_store("postgresql://?service=jobs").enqueue([new_job()], NOW) == [None]
