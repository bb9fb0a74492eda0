"""Real ZooKeeper servers and clients on loopback, each in a JVM of its own."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tools.ports import free_ports
from tools.zookeeper import jars

PATIENCE_S = 120
_JAVA = ("java", "-Xmx512m", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
_SETTINGS = {
    "clientPortAddress": "127.0.0.1",
    "admin.enableServer": "false",
    "tickTime": 2000,
    "initLimit": 10,
    # In ticks. With the usual 5, the leader would drop a straggler as soon as it was 10 s behind.
    "syncLimit": 60,
}


@dataclass(frozen=True)
class Setup:
    """How one server is run."""

    agent: Mapping[str, object] | None = None  # its options, beside `node`
    release: str = "3.9"
    delay_ms: int = 0  # before it handles each message from the leader
    flags: Sequence[str] = ()


class Server:
    def __init__(self, name: str, folder: Path, port: int, setup: Setup) -> None:
        self.name, self.folder, self.port, self.setup = name, folder, port, setup
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def output(self) -> str:
        return (self.folder / "output").read_text()

    def start(self) -> None:
        setup = self.setup
        command = [*_JAVA, *setup.flags, "-cp", jars.class_path(setup.release)]
        if setup.agent is not None:
            options = ",".join(f"{name}={value}" for name, value in {"node": self.name, **setup.agent}.items())
            command.append(f"-javaagent:{jars.AGENT}={options}")
        if setup.delay_ms:
            command.append(f"-javaagent:{jars.STUDY}={setup.delay_ms}")
        command += ["org.apache.zookeeper.server.quorum.QuorumPeerMain", str(self.folder / "zoo.cfg")]
        environment = {**os.environ, "XDG_STATE_HOME": str(self.folder)}
        with (self.folder / "output").open("ab") as output:
            self.process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def status(self, field: str) -> str | None:
        """Return a field of ZooKeeper's own `srvr` report, or None while the server is not serving."""
        if self.process is None or self.process.poll() is not None:
            raise RuntimeError(f"{self.name} is not running:\n{self.output}")
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 2) as connection:
            connection.sendall(b"srvr")
            with connection.makefile() as report:
                found = re.search(rf"^{field}: (.*)$", report.read(), re.MULTILINE)
            return found[1] if found else None
        return None


class Ensemble:
    """Servers n1, n2 and so on, which serve during a `with` block. A single one is a standalone server."""

    def __init__(self, folder: Path, setups: Sequence[Setup]) -> None:
        ports = iter(free_ports(3 * len(setups)))
        numbers = range(1, len(setups) + 1)
        peers = {f"server.{number}": f"127.0.0.1:{next(ports)}:{next(ports)}" for number in numbers if len(setups) > 1}
        self.servers = []
        for number, setup in zip(numbers, setups, strict=True):
            server = Server(f"n{number}", folder / f"n{number}", next(ports), setup)
            server.folder.mkdir(parents=True)
            (server.folder / "myid").write_text(str(number))
            settings = {**_SETTINGS, **peers, "dataDir": server.folder, "clientPort": server.port}
            (server.folder / "zoo.cfg").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
            self.servers.append(server)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop, signal.SIGKILL)
            for server in self.servers:
                server.start()
            self.leader()
            on_failure.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.stop(signal.SIGKILL if failure else signal.SIGTERM)

    @property
    def running(self) -> list[Server]:
        return [server for server in self.servers if server.process]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        for server in self.running:
            server.stop(how)

    def leader(self) -> Server:
        """Wait until every running server serves, and return the one that leads."""
        leaders: list[Server] = []

        def settled() -> bool:
            modes = {server: server.status("Mode") for server in self.running}
            leaders[:] = [server for server, mode in modes.items() if mode in ("leader", "standalone")]
            return all(modes.values()) and len(leaders) == 1

        self._wait(settled, "a leader")
        return leaders[0]

    def catch_up(self) -> None:
        """Wait until every running server has applied all that the leader has."""

        def level() -> bool:
            zxids = {server.status("Zxid") for server in self.running}
            return len(zxids) == 1 and None not in zxids

        self._wait(level, "the servers to catch up")

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            if time.monotonic() > deadline_s:
                outputs = "\n".join(server.output[-2000:] for server in self.servers)
                raise TimeoutError(f"waited {PATIENCE_S} s for {what}:\n{outputs}")
            time.sleep(0.2)


@contextlib.contextmanager
def client(server: Server, flags: Sequence[str] = ()) -> Iterator[Callable[[str], float]]:
    """Open a session. The function runs one command of retroscope.study.Client, and returns the seconds it took."""
    class_path = os.pathsep.join([str(jars.STUDY), jars.class_path("3.9")])
    command = [*_JAVA, *flags, "-cp", class_path, "retroscope.study.Client", f"127.0.0.1:{server.port}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(line: str) -> float:
            assert process.stdin and process.stdout
            print(line, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"the ZooKeeper client failed at: {line}")
            return float(answer)

        try:
            yield run
        except BaseException:
            process.kill()
            raise
