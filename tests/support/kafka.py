"""A real Apache Kafka broker on loopback, with a listener for each security protocol."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys

from kafka import KafkaAdminClient

from tests.support.servers import ROOT, free_ports, wait_for
from tools import parts

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
USERNAME, PASSWORD = "tester", "test-only-password"


class Broker:
    """Runs while used as a context manager. Its topics outlive `stop`."""

    def __init__(self, folder):
        parts.folder("kafka")
        self.folder = folder
        self.ports = dict(zip(PROTOCOLS, free_ports(len(PROTOCOLS)), strict=True))
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        # One self-signed certificate is the broker's, the client's, and the authority of both.
        self.certificate, self.key = make_certificate(folder)
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def url(self, topic=None, protocol="PLAINTEXT"):
        """Name a topic: by default, a new one that does not exist yet."""
        return f"kafka://127.0.0.1:{self.ports[protocol]}/{topic or f'topic-{secrets.token_hex(4)}'}"

    def admin(self):
        return contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address))

    def create_topic(self, partitions=1, url=None, **configs):
        """Create a new topic, and return its URL."""
        url = url or self.url()
        with self.admin() as admin:
            options = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
            admin.create_topics({topic_of(url): options}, wait_for_metadata=True)
        return url

    def make_anew(self, url, partitions=1):
        with self.admin() as admin:
            admin.delete_topics([topic_of(url)])
            wait_for(lambda: topic_of(url) not in admin.list_topics(), "the topic to go")
        self.create_topic(partitions, url)

    def add_partitions(self, url, total):
        with self.admin() as admin:
            admin.create_partitions({topic_of(url): total})
            wait_for(lambda: len(admin.describe_topics([topic_of(url)])[0]["partitions"]) == total, "the partitions")

    def start(self):
        if self._process is not None:
            return
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        settings = {
            "auto.create.topics.enable": "false",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        }
        command = [sys.executable, "-m", "tools.kafka", f"--port={self.ports['PLAINTEXT']}", f"--data={self.folder}"]
        command += [f"--listener={protocol}:{self.ports[protocol]}" for protocol in PROTOCOLS[1:]]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        log = self.folder / "broker.log"
        with log.open("wb") as output:
            self._process = subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output)

        def started():
            assert self._process.poll() is None, log.read_text()
            return "Kafka Server started" in log.read_text()

        try:
            wait_for(started, "the broker to start", timeout_s=240)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, how=signal.SIGTERM):
        if self._process is not None:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Make the broker hang, with its connections open."""
        os.kill(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._process.pid, signal.SIGCONT)


def topic_of(url):
    return url.rpartition("/")[2]


def make_certificate(folder):
    parts.require("openssl")
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key
