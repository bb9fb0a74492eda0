"""Instruments PySyncObj: logs the variables of compose/monitors/raft.toml, and carries the clock on its messages."""

import zlib

from pysyncobj.transport import TCPTransport

import retrolog

ROLES = "follower", "candidate", "leader"


class ProbedTransport(TCPTransport):
    """Give this to SyncObj as `transportClass`."""

    def __init__(self, raft, me, peers):
        super().__init__(raft, me, peers)
        self._node = retrolog.connect()
        self._log = self._node.log("raft")
        self._raft = raft
        self._written = {}
        self._last_index = self._last_applied = 1  # every log begins with a placeholder, which is never applied
        raft.addOnTickCallback(self._record)

    def send(self, peer, message):
        self._record()  # first, so that the token covers the state that caused the message
        return super().send(peer, {**message, "token": self._node.send()})

    def _onMessageReceived(self, peer, message):
        self._node.receive(message["token"])
        super()._onMessageReceived(peer, message)
        self._record()

    def _record(self):
        raft, status = self._raft, self._raft.getStatus()
        term, role, commit = status["raft_term"], ROLES[status["state"]], status["commit_idx"]
        # The status has neither the log nor the vote.
        journal, vote = raft._SyncObj__raftLog[:], raft._SyncObj__votedForNodeId
        terms = {index: entry_term for _, index, entry_term in journal}
        entries = {index: f"{entry_term}/{zlib.crc32(command):08x}" for command, index, entry_term in journal}

        self._write(None, quorum=(len(raft.otherNodes) + 1) // 2 + 1)
        self._write(None, term=term, role=role, commit=commit, commit_term=terms.get(commit))
        if vote is not None:
            self._write(term, vote=vote)
        if role == "leader":
            self._write(term, elected=True)
            for peer in raft.otherNodes:
                match, next_ = status[f"match_idx_server_{peer}"], status[f"next_node_idx_server_{peer}"]
                self._write(peer.id, leader_term=term, match=match, next=next_)
        for index in range(min(entries), max(*entries, self._last_index) + 1):
            self._write(index, entry=entries.get(index))  # None unsets an entry that was truncated
        for index in range(self._last_applied + 1, status["last_applied"] + 1):
            self._write(index, applied=entries.get(index))
        self._last_index, self._last_applied = max(entries), status["last_applied"]

    def _write(self, key, **values):
        """Log the values at one stamp, unless they stand already."""
        if self._written.get((key, *values)) != values:
            self._written[key, *values] = values
            self._log.update(values, key=key)
