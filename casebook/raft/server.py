"""One PySyncObj server, which replicates a list. It moves only when a line on its standard input tells it to.

Its Raft clock stands still between those lines, so no timer fires unless the test says so, however slow the machine is.
"""

import json
import sys
import time

import pysyncobj.syncobj
from probe import ProbedTransport
from pysyncobj import FAIL_REASON, SyncObj, SyncObjConf, replicated
from pysyncobj.node import TCPNode

PATIENCE_S = 120


class Peer(TCPNode):
    """A server that goes by its name, whichever port leads to it."""

    def __init__(self, name, port=0):
        super().__init__(f"127.0.0.1:{port}")
        self._id = name

    address = property(lambda self: self.id)


class Transport(ProbedTransport):
    """Notes its traffic, so that the test can wait for exactly that."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.sent, self.received, self.connected = [], set(), set()

    @property
    def port(self):
        return self._server._TcpServer__socket.getsockname()[1]

    def send(self, peer, message):
        if is_sent := super().send(peer, message):
            self.sent.append(peer.id)
        return is_sent

    def _onMessageReceived(self, peer, message):
        super()._onMessageReceived(peer, message)
        self.received.add(peer.id)

    def _onNodeConnected(self, peer):
        super()._onNodeConnected(peer)
        self.connected.add(peer.id)


class List(SyncObj):
    def __init__(self, name, ports, journal):
        self.values = []
        conf = SyncObjConf(
            autoTick=False,
            bindAddress="127.0.0.1:0",
            journalFile=journal,
            raftMinTimeout=10,  # longer than all the heartbeats of a case, so that only the test starts an election
            raftMaxTimeout=11,
            connectionTimeout=3600,  # and only the test ends a connection
            connectionRetryTime=0,
        )
        super().__init__(Peer(name), [Peer(*each) for each in ports.items()], conf, transportClass=Transport)

    @replicated
    def append(self, value):
        self.values.append(value.strip())


class Server:
    """Its public methods are the commands."""

    def __init__(self, name, ports, journal):
        self._now_s = 0.0
        pysyncobj.syncobj.monotonicTime = lambda: self._now_s
        self._list = List(name, ports, journal)
        self._transport = self._list._SyncObj__transport
        self._acknowledged = []

    def tick(self, seconds):
        self._now_s += seconds
        self._list.doTick()

    def write(self, value, size):
        def answered(_, reason):
            if reason == FAIL_REASON.SUCCESS:
                self._acknowledged.append(value)

        # Spaces compress well, so a message never has to wait for room in a socket.
        self._list.append(value.ljust(size), callback=answered)
        self.tick(0)

    def receive(self, peer):
        self._wait_for(peer, self._transport.received)
        self.tick(0)

    def connect(self, peer):
        self._wait_for(peer, self._transport.connected)

    def _wait_for(self, peer, peers):
        deadline = time.monotonic() + PATIENCE_S
        while peer not in peers:
            assert time.monotonic() < deadline, f"nothing came from {peer}"
            self._list._poller.poll(1)
        peers.remove(peer)

    def _answer(self):
        sent, self._transport.sent = self._transport.sent, []
        return {
            "port": self._transport.port,
            "sent": sent,
            "is_leader": self._list._isLeader(),
            "log": [[index, term] for _, index, term in self._list._SyncObj__raftLog[:]],
            "commit_index": self._list.raftCommitIndex,
            "values": self._list.values,
            "acknowledged": self._acknowledged,
        }


if __name__ == "__main__":
    server = Server(*json.loads(sys.argv[1]))
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        getattr(server, command)(*arguments)
        print(json.dumps(server._answer()), flush=True)
