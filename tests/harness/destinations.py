"""Throwaway Kafka and RabbitMQ servers, which listen on loopback only."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from harness.certificates import certify
from harness.ports import Port
from harness.processes import Processes
from harness.waiting import eventually

# Debian's /usr/sbin wrapper would switch to the system's user and folders.
RABBITMQ = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")
KAFKA_JARS = Path(os.environ.get("WAKELINE_TEST_KAFKA") or Path.home() / ".cache/wakeline/kafka")
HAS_KAFKA = bool(shutil.which("java") and any(KAFKA_JARS.glob("kafka_*.jar")))


class _Server:
    def __init__(self, folder, ports):
        self._processes = Processes(folder, folder)
        self._ports = [Port() for _ in range(ports)]
        self.address = self._ports[0].address
        self.password = "open-sesame-4711"
        self.cert, self._key = certify(folder, "server")
        self._client_cert, client_key = certify(folder, "client")
        self._client_files = f"certfile={self._client_cert}&keyfile={client_key}"

    def wait_until_ready(self):
        eventually(self._listens, f"a server at {self.address}", timeout=120)

    def kill(self):
        self._process.kill()

    def start(self):
        self._process.start()

    def close(self):
        self._processes.close()
        for port in self._ports:
            port.release()

    def _listens(self):
        if not self._process.running:
            raise RuntimeError(self._process.output[-4000:])
        return all(_accepts(port) for port in self._ports[: self._listeners])


def _accepts(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port.number))


class Kafka(_Server):
    """`secure_urls` has a URL for each way to log in."""

    _listeners = 4

    def __init__(self, folder):
        super().__init__(folder, 5)
        self.url = f"kafka://{self.address}"
        _, tls, sasl, both, controller = (port.address for port in self._ports)
        user, trust = f"tests:{self.password}", f"cafile={self.cert}"
        self.secure_urls = {
            "certificate": f"kafkas://{tls}?{trust}&{self._client_files}",
            "password": f"kafkas://{user}@{both}?{trust}",
            "SCRAM-SHA-256": f"kafka://{user}@{sasl}?mechanism=SCRAM-SHA-256",
            "SCRAM-SHA-512": f"kafkas://{user}@{both}?{trust}&mechanism=SCRAM-SHA-512",
        }
        (folder / "keystore.pem").write_text(self._key.read_text() + self.cert.read_text())
        (folder / "jaas.conf").write_text(f"""
            KafkaServer {{
                org.apache.kafka.common.security.plain.PlainLoginModule required
                    user_tests="{self.password}";
                org.apache.kafka.common.security.scram.ScramLoginModule required;
            }};
        """)
        settings = folder / "server.properties"
        settings.write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{self.address},CONTROLLER://{controller},\
                SSL://{tls},SASL_PLAINTEXT://{sasl},SASL_SSL://{both}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,\
                SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
            sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
            ssl.keystore.type=PEM
            ssl.keystore.location={folder}/keystore.pem
            ssl.truststore.type=PEM
            ssl.truststore.location={self._client_cert}
            listener.name.ssl.ssl.client.auth=required
            log.dirs={folder}/data
            auto.create.topics.enable=false
            num.partitions=3
            offsets.topic.num.partitions=1
            offsets.topic.replication.factor=1
            group.initial.rebalance.delay.ms=0
            log.cleaner.enable=false
            broker.heartbeat.interval.ms=300
            broker.session.timeout.ms=3000
        """)
        java = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        java += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]
        java += ["-cp", f"{KAFKA_JARS}/*", f"-Djava.security.auth.login.config={folder}/jaas.conf"]
        storage = ["kafka.tools.StorageTool", "format", "-t", "d2FrZWxpbmUtdGVzdHMtMQ", "-c"]
        users = [f"-SSCRAM-SHA-{n}=[name=tests,password={self.password}]" for n in (256, 512)]
        subprocess.run([*java, *storage, settings, *users], check=True, capture_output=True)
        self._process = self._processes.start(*java, "kafka.Kafka", settings)


class RabbitMQ(_Server):
    _listeners = 2
    max_message_size = 1024 * 1024

    def __init__(self, folder):
        super().__init__(folder, 4)
        _, tls, distribution, epmd = (port.number for port in self._ports)
        secure = f"amqps://tests:{self.password}@127.0.0.1:{tls}/?cafile={self.cert}"
        self.secure_urls = {"password": secure}
        self.url = f"amqp://tests:{self.password}@{self.address}/"
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {self.address}\n"
            f"listeners.ssl.1 = 127.0.0.1:{tls}\n"
            f"ssl_options.certfile = {self.cert}\nssl_options.keyfile = {self._key}\n"
            f"max_message_size = {self.max_message_size}\n"
            f"default_user = tests\ndefault_pass = {self.password}\n"
        )
        # Erlang would otherwise start an epmd that listens everywhere and outlives the tests.
        self._processes.start("epmd", "-address", "127.0.0.1", "-port", epmd)
        loopback = "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false"
        no_spinning = "+S 1:1 +SDcpu 1:1 +SDio 1 +sbwt none +sbwtdcpu none +sbwtdio none"
        environment = {
            "HOME": folder,
            "ERL_EPMD_PORT": epmd,
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "tests@localhost",
            "RABBITMQ_DIST_PORT": distribution,
            "RABBITMQ_CONF_ENV_FILE": folder / "absent",
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder / "log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"{loopback} {no_spinning}",
        }
        self._process = self._processes.start(RABBITMQ, env=environment)
