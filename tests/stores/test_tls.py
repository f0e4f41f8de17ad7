"""`sslrootcert=system`, against a server that speaks TLS."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import postgres
from harness.certificates import certify
from wakeline.outbox import SqlOutbox
from wakeline_broker.contract import StoreError

NEON = "sslmode=require&channel_binding=require"
SESSION = "SELECT version, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server(postgres_cluster):
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (cert, key), client = certify(folder, "server"), certify(folder, "client")
        if owner := postgres._owner():
            os.chown(key, owner["user"], owner["group"])
        files = {"ssl_cert_file": cert, "ssl_key_file": key, "ssl_ca_file": client[0]}
        with postgres.Cluster(postgres_cluster.binaries, fsync="off", ssl="on", **files) as cluster:
            yield SimpleNamespace(url=cluster.url, cert=cert, client=client)


@pytest.fixture
def trust(tmp_path, monkeypatch):
    """Makes a certificate the system's only one, in a folder. There is no CA file."""
    (folder := tmp_path / "authorities").mkdir()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent"))
    monkeypatch.setenv("SSL_CERT_DIR", str(folder))

    def trust(cert):
        shutil.copy(cert, folder / "authority.pem")
        subprocess.run(["openssl", "rehash", folder], check=True)

    return trust


async def session(lender):
    return tuple(await lender.lend(lambda each: each.fetchrow(SESSION), writing=False))


@pytest.mark.parametrize("options", ["sslrootcert=system", "ssl=true", NEON])
async def test_the_systems_authorities_may_be_in_a_folder(options, server, trust, make_store):
    trust(server.cert)
    outbox = SqlOutbox(f"{server.url}?{options}")
    assert await session(make_store(f"{server.url}?{options}")) == ("TLSv1.3", None)
    assert await session(outbox.database.connections) == ("TLSv1.3", None)
    await outbox.close()


async def test_the_systems_authorities_may_be_in_a_file(server, make_store, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.cert))
    assert await session(make_store(f"{server.url}?{NEON}")) == ("TLSv1.3", None)


async def test_the_other_options_hold_beside_the_systems_authorities(server, trust, make_store):
    trust(server.cert)
    options = "sslcert={}&sslkey={}&ssl_max_protocol_version=TLSv1.2".format(*server.client)
    store = make_store(f"{server.url}?sslrootcert=system&{options}")
    assert await session(store) == ("TLSv1.2", "/CN=client")


async def test_another_authority_or_another_name_is_refused(server, trust, make_store):
    trust(server.cert)
    with pytest.raises(StoreError, match="Hostname mismatch"):
        await make_store(f"{server.url.replace('127.0.0.1', 'localhost')}?{NEON}").verify()
    trust(server.client[0])
    with pytest.raises(StoreError, match="certificate verify failed") as fault:
        await (store := make_store(f"{server.url}?{NEON}")).verify()
    assert not store.is_transient(fault.value)


async def test_a_certificate_that_is_being_rotated_is_waited_out(server, trust, make_store):
    trust(server.cert)
    await session(store := make_store(f"{server.url}?{NEON}"))
    trust(server.client[0])
    with pytest.raises(StoreError, match="certificate verify failed") as fault:
        await store.connect()
    assert store.is_transient(fault.value)
    trust(server.cert)
    (await store.connect()).terminate()
