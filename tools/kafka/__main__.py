"""Run one Apache Kafka broker on loopback, in the foreground, for tests and for trying Retroscope without Docker."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tools import parts
from tools.ports import free_ports

BUILD = parts.ROOT / "build" / "kafka"
CLUSTER_ID = "cmV0cm9zY29wZS1sb2NhbA"
JAVA = [
    "java",
    "-Xmx384m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # the line that says it has started
]


def settings(port: int, data: Path, listeners: list[str]) -> dict[str, object]:
    controller = f"127.0.0.1:{free_ports(1)[0]}"
    pairs = [("PLAINTEXT", port), *(listener.split(":") for listener in listeners)]
    served = ",".join(f"{protocol}://127.0.0.1:{at}" for protocol, at in pairs)
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": data / "logs",
        "listeners": f"{served},CONTROLLER://{controller}",
        "advertised.listeners": served,
        "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name, _ in pairs)]),
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "num.partitions": 4,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        # After a kill, the broker may register again only when its old session has run out.
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,
        "log.cleaner.dedupe.buffer.size": 1 << 22,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.kafka", description=__doc__)
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument("--data", type=Path, help="where the topics are kept (default: build/kafka/data-PORT)")
    parser.add_argument("--listener", action="append", default=[], metavar="PROTOCOL:PORT", help="as in SSL:9093")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a broker setting")
    arguments = parser.parse_args()
    try:
        parts.require("java")
        jars = parts.folder("kafka") / "jars"
    except parts.Unavailable as error:
        sys.exit(str(error))
    data = (arguments.data or BUILD / f"data-{arguments.port}").resolve()
    data.mkdir(parents=True, exist_ok=True)
    lines = [f"{name}={value}" for name, value in settings(arguments.port, data, arguments.listener).items()]
    properties = data / "server.properties"
    properties.write_text("\n".join([*lines, *arguments.set, ""]))
    java = [*JAVA, "-cp", f"{jars}/*"]
    if not (data / "logs" / "meta.properties").exists():
        command = [*java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(properties)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"Starting Kafka at kafka://127.0.0.1:{arguments.port}, with its data in {data}", flush=True)
    os.execvp("java", [*java, "kafka.Kafka", str(properties)])


if __name__ == "__main__":
    main()
