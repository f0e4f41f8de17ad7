"""Throwaway Kafka and RabbitMQ servers, which listen on loopback only."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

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
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self._ports[0].number))


class Kafka(_Server):
    def __init__(self, folder):
        super().__init__(folder, 2)
        self.url = f"kafka://{self.address}"
        controller = self._ports[1].address
        settings = folder / "server.properties"
        settings.write_text(f"""
            process.roles=broker,controller
            node.id=1
            controller.quorum.voters=1@{controller}
            controller.listener.names=CONTROLLER
            listeners=PLAINTEXT://{self.address},CONTROLLER://{controller}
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
        java += ["-cp", f"{KAFKA_JARS}/*"]
        storage = ["kafka.tools.StorageTool", "format", "-t", "d2FrZWxpbmUtdGVzdHMtMQ", "-c"]
        subprocess.run([*java, *storage, settings], check=True, capture_output=True)
        self._process = self._processes.start(*java, "kafka.Kafka", settings)


class RabbitMQ(_Server):
    def __init__(self, folder):
        super().__init__(folder, 3)
        _, distribution, epmd = (port.number for port in self._ports)
        self.password = "open-sesame-4711"
        self.url = f"amqp://tests:{self.password}@{self.address}/"
        (folder / "plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = {self.address}\n"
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
