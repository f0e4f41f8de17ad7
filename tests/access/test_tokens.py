import asyncio
import json
import os
import stat
import subprocess

import pytest

from harness import eventually
from wakeline import AccessDenied, App, BrokerUnavailable, Tls, WakelineError
from wakeline.outbox import JOBS_TOPIC, Envelope, MemoryOutbox, Relay, WakelinePublisher
from wakeline_broker.access import AccessError, Security, Tokens, check_exposure, token_file
from wakeline_broker.cli import build
from wakeline_broker.settings import BrokerError, Settings, check_access

TASKS = """
from wakeline import App

app = App()
app.queue("default", concurrency=5)
app.queue("theirs", concurrency=5)

@app.job("double", executor="process")
def double(n: int) -> int:
    return 2 * n
"""


def fails_with(kind, action):
    try:
        action()
    except WakelineError as error:
        return isinstance(error, kind)
    return False


def certify(folder, name):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run([*command.split(), *names, "-out", cert, "-keyout", key], check=True)
    return cert, key


def test_the_commands_keep_only_a_hash_in_a_private_file(tmp_path, capfd):
    path = tmp_path / "new folder" / "tokens.json"

    def tokens(*arguments):
        build()(["tokens", *arguments, "--tokens-file", str(path)], exit_on_error=False)
        return capfd.readouterr().out

    secret = tokens("create", "web", "--permissions", "enqueue,view", "--queues", "a").strip()
    assert secret not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert Tokens(path).authenticate(secret).name == "web"
    listed = {"name": "web", "permissions": ["enqueue", "view"], "queues": ["a"]}
    assert json.loads(tokens("list", "--json")) == listed
    tokens("create", "ops", "--permissions", "all")
    assert tokens("list").splitlines()[-1].split() == ["ops", "all", "(all)"]
    tokens("revoke", "web")
    assert Tokens(path).authenticate(secret) is None


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"queue": ["a"]}, "unknown field `queue`"),
        ({"queues": []}, "length >= 1"),
        ({"permissions": ["all"]}, "'all'"),
        ({"name": "wéb\n"}, r"'wéb\\n' is not 1 to 64 ASCII letters"),
    ],
)
def test_a_mistake_in_the_file_grants_nothing(tmp_path, fault, said):
    token = {"name": "web", "sha256": "0" * 64, "permissions": ["view"]} | fault
    (path := tmp_path / "tokens.json").write_text(json.dumps({"tokens": [token]}))
    with pytest.raises(AccessError, match=f"is not valid: .*{said}"):
        Tokens(path)


def test_an_empty_or_unreadable_file_is_refused_with_its_own_remedy(tmp_path):
    (path := tmp_path / "tokens.json").touch()
    with pytest.raises(AccessError, match="it is empty; mend it, or delete it"):
        Tokens(path)
    with pytest.raises(AccessError, match="name a file that this user may read"):
        Tokens(tmp_path)


def test_a_bad_file_shuts_everyone_out_until_it_is_mended(site):
    site.start()
    app, good = site.app("root", patience=0), site.path.read_text()
    site.path.write_text(good[:-9])
    eventually(lambda: fails_with(BrokerUnavailable, lambda: app.enqueue("job", {})), "a refusal")
    site.path.write_text(good)
    site.app("root").enqueue("job", {})


def test_streams_end_when_their_token_is_revoked_or_loses_its_permission(site):
    site.grant("revoked")
    site.grant("demoted")
    site.start()
    with site.app("revoked").tail() as revoked, site.app("demoted").tail() as demoted:
        site.grant("demoted", ["view"])
        with token_file.editing(site.path) as tokens:
            del tokens[0]
        with pytest.raises(AccessDenied, match="revoked"):
            next(revoked)
        with pytest.raises(AccessDenied, match="lacks the permission observe"):
            next(demoted)


@pytest.mark.parametrize("rows", [0, 1])
def test_a_relay_stops_when_its_token_is_refused(site, rows):
    site.start()

    async def relay():
        outbox = MemoryOutbox()
        with outbox.transaction() as transaction:
            outbox.write(
                transaction, [Envelope(topic=JOBS_TOPIC, type="job", payload=b"{}")] * rows
            )
        publishers = {JOBS_TOPIC: WakelinePublisher(site.app("unknown"))}
        async with asyncio.timeout(30):
            await Relay(outbox, publishers).run()

    with pytest.raises(AccessDenied, match="unknown or revoked"):
        asyncio.run(relay())


def test_mutual_tls_carries_clients_and_a_worker_until_its_token_is_revoked(
    site, tmp_path, processes, monkeypatch
):
    cert, key = certify(tmp_path, "ours")
    site.grant("hush-worker", ["work"], ["default"])
    site.start(tls_cert=cert, tls_key=key, tls_client_ca=cert)
    for tls in (None, Tls(cert), Tls(None, cert, key)):
        with pytest.raises(BrokerUnavailable):
            site.app("root", tls=tls, patience=0).enqueue("job", {})
    with pytest.raises(BrokerUnavailable, match=r"handshake failed: self.signed.*WAKELINE_TLS_CA"):
        site.app("root", tls=Tls(), patience=0).enqueue("job", {})

    (tmp_path / "secure_tasks.py").write_text(TASKS)
    monkeypatch.setenv("WAKELINE_TOKEN", "hush-worker")
    for name, path in {"CA": cert, "CLIENT_CERT": cert, "CLIENT_KEY": key}.items():
        monkeypatch.setenv(f"WAKELINE_TLS_{name}", str(path))
    env = {name: value for name, value in os.environ.items() if name.startswith("WAKELINE_T")}
    worker = processes.worker("secure_tasks:app", url=site.address, cwd=tmp_path, env=env)
    app = site.app("root")
    handles = [app.enqueue("double", {"n": n}) for n in range(4)]
    assert [handle.result(60) for handle in handles] == [0, 2, 4, 6]

    async def first_transition():
        async with app.atail(from_start=True) as tail:
            return await anext(tail)

    assert asyncio.run(first_transition()).job_id == handles[0].id
    with token_file.editing(site.path) as tokens:
        del tokens[0]
    assert worker.wait() == 1
    assert "queue 'theirs' is not declared" in worker.output
    assert "revoked" in worker.output


def test_the_sdk_keeps_a_token_from_clear_text_and_from_its_messages():
    """Making a connection dials nothing."""
    remote = "127.0.0.1:7411,broker.invalid:7411"
    with pytest.raises(WakelineError, match=r"broker\.invalid:7411 in clear text"):
        _ = App(remote, token="hush").connection
    for tls in ("proxy", Tls()):
        assert "hush" not in repr(App(remote, token="hush", tls=tls).connection.credentials)
    with pytest.raises(WakelineError, match="malformed") as caught:
        _ = App(token="hush\nhush").connection
    assert "hush" not in str(caught.value)


def test_beyond_loopback_needs_tokens_tls_and_a_store(site):
    """These checks open no socket."""
    site.grant("root")
    proxied = Security(site.path, tls_proxy=True)
    for address in ("0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.invalid:1", ":1"):
        with pytest.raises(AccessError, match="--tokens-file"):
            check_exposure("--listen", address, Security())
        with pytest.raises(AccessError, match="--tls-cert"):
            check_exposure("--listen", address, Security(site.path))
        with pytest.raises(BrokerError, match="--store"):
            check_access(Settings(listen=address, security=proxied))
        assert check_access(Settings("memory://", listen=address, security=proxied))


def test_an_unusable_tls_file_is_named_with_what_is_wrong(tmp_path):
    (cert, key), (_, other) = (certify(tmp_path, name) for name in ("ours", "other"))
    for files, said in [
        ((key, key), "--tls-cert .*holds something else; give a certificate"),
        ((cert, cert), "--tls-key .*holds something else; give a private key"),
        ((cert, tmp_path / "absent"), "--tls-key .*absent: No such file"),
        ((cert, other), "--tls-key .*does not match --tls-cert"),
        ((cert, key, key), "--tls-client-ca .*holds something else"),
    ]:
        with pytest.raises(BrokerError, match=f"cannot use {said}"):
            check_access(Settings(security=Security(None, *files)))


def test_sqlite_files_are_private(site, tmp_path):
    site.start(f"sqlite:///{tmp_path}/jobs.db")
    site.app("root").enqueue("job", {})
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("jobs.db*")}
    assert {"jobs.db", "jobs.db-wal", "jobs.db-shm"} <= modes.keys()
    assert set(modes.values()) == {0o600}
