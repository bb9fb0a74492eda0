"""Three PySyncObj processes, whose TCP connections pass through the test.

A message waits in the test until `deliver` passes it on or `reset` drops it. So a schedule always runs the same way,
and does only what TCP allows: on a connection, no message overtakes another, and none is lost without all that follow.
"""

import itertools
import json
import socket
import struct
import subprocess
import sys
from collections import deque
from pathlib import Path

HEARTBEAT_S = 0.11
ELECTION_TIMEOUT_S = 12
MOST_ROUNDS = 10


class Server:
    """The test's handle on a process that runs server.py."""

    def __init__(self, name, environment, journal):
        self.name, self._environment, self._journal = name, environment, journal
        self.relays = {}  # for each peer, the socket that this server dials to reach it
        self.wires = {}  # for each peer, the test's end of this server's connection
        self.outbox = {}  # for each peer, the messages that are on their way there

    def start(self):
        ports = {peer: relay.getsockname()[1] for peer, relay in self.relays.items()}
        command = [sys.executable, Path(__file__).with_name("server.py"), json.dumps([self.name, ports, self._journal])]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, env=self._environment, text=True, **pipes)
        self.do("tick", 0)

    def kill(self):
        with self._process:
            self._process.kill()

    def write(self, value, size=0):
        """Ask it to append a value, padded to `size` bytes. A leader sends it with its next heartbeat."""
        self.do("write", value, size)

    def heartbeat(self):
        """Let a leader send each follower what it thinks that follower lacks."""
        self.do("tick", HEARTBEAT_S)

    def time_out(self):
        """Let a follower stand for election."""
        self.do("tick", ELECTION_TIMEOUT_S)

    def do(self, *command):
        print(json.dumps(command), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        assert line, f"{self.name} died at {command}"
        answer = json.loads(line)
        self.port, self.is_leader, self.commit_index = answer["port"], answer["is_leader"], answer["commit_index"]
        self.log, self.values, self.acknowledged = answer["log"], answer["values"], answer["acknowledged"]
        for peer in answer["sent"]:
            self.outbox[peer].append(_read_message(self.wires[peer]))


class Cluster:
    """Servers a, b and c. Only with a folder for their journals do they keep anything across a restart."""

    def __init__(self, retroscope, site, journals=None):
        self.servers = [
            Server(name, {**retroscope.env(name), "PYTHONPATH": str(site)}, journals and str(journals / name))
            for name in "abc"
        ]
        for server, peer in itertools.permutations(self.servers, 2):
            server.relays[peer.name] = socket.create_server(("127.0.0.1", 0))

    def start(self):
        for server in self.servers:
            server.start()
        for pair in itertools.combinations(self.servers, 2):
            reset(*pair)

    def kill(self):
        """SIGKILL them all. Their runs are durable, so the store has everything that they logged."""
        for server in self.servers:
            server.kill()

    def close(self):
        self.kill()
        for server in self.servers:
            for each in *server.relays.values(), *server.wires.values():
                each.close()


def deliver(sender, receiver, count=None):
    """Pass on the oldest `count` messages from one server to another, or all that wait."""
    waiting = sender.outbox[receiver.name]
    for _ in range(len(waiting) if count is None else count):
        receiver.wires[sender.name].sendall(waiting.popleft())
        receiver.do("receive", sender.name)


def reset(one, other):
    """Break the connection between two servers, which loses what is on it, and let them connect again."""
    listener, dialler = sorted([one, other], key=lambda server: server.name)  # as PySyncObj decides it
    for server, peer in (one, other), (other, one):
        server.outbox[peer.name] = deque()
        if peer.name in server.wires:
            server.wires[peer.name].close()
    dialler.do("connect", listener.name)
    dialler.wires[listener.name], _ = dialler.relays[listener.name].accept()
    listener.wires[dialler.name] = socket.create_connection(("127.0.0.1", listener.port))
    listener.wires[dialler.name].sendall(_read_message(dialler.wires[listener.name]))  # the dialler's name
    listener.do("connect", dialler.name)


def exchange(*servers):
    """Deliver among these servers until nothing waits. Any other server is cut off meanwhile."""
    while busy := [pair for pair in itertools.permutations(servers, 2) if pair[0].outbox[pair[1].name]]:
        deliver(*busy[0])


def elect(candidate, *voters):
    candidate.time_out()
    exchange(candidate, *voters)
    assert candidate.is_leader


def commit(value, leader, *followers):
    """Write a value, and stop as soon as the leader has acknowledged it. The followers do not yet know that it did."""
    leader.write(value)
    _replicate(leader, followers, until=lambda: value in leader.acknowledged)


def settle(value, leader, *followers):
    """Write a value, and go on until the followers have the leader's log and know that it is committed."""

    def has_caught_up(follower):
        return follower.log == leader.log and follower.commit_index >= leader.commit_index

    commit(value, leader, *followers)
    _replicate(leader, followers, until=lambda: all(map(has_caught_up, followers)))


def _replicate(leader, followers, until):
    for _ in range(MOST_ROUNDS):
        leader.heartbeat()
        exchange(leader, *followers)
        if until():
            return
    raise AssertionError(f"{leader.name} makes no progress")


def _read_message(wire):
    """PySyncObj sends a length and then that many bytes."""
    header = wire.recv(4, socket.MSG_WAITALL)
    return header + wire.recv(*struct.unpack("i", header), socket.MSG_WAITALL)
