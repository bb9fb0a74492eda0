"""A real etcd cluster on loopback."""

import json
import subprocess

import httpx

from tests.support.servers import free_ports, wait_for
from tools import parts


class Etcd:
    """Members n1, n2 and n3, which log to n1.log and so on in `folder`, and run during a `with` block."""

    def __init__(self, folder, flags):
        self._folder, self._flags = folder, flags
        ports = iter(free_ports(6))
        self._urls = {f"n{number}": [f"http://127.0.0.1:{next(ports)}" for _ in range(2)] for number in (1, 2, 3)}
        self._processes = {}

    def __enter__(self):
        parts.require("etcd")
        cluster = ",".join(f"{name}={peer}" for name, (_, peer) in self._urls.items())
        for name, (client, peer) in self._urls.items():
            command = ["etcd", "--name", name, "--initial-cluster", cluster, *self._flags(name)]
            command += ["--listen-client-urls", client, "--advertise-client-urls", client]
            command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer]
            # A busy machine must not cause an election of its own.
            command += ["--heartbeat-interval", "200", "--election-timeout", "3000"]
            self._processes[name] = subprocess.Popen(command, cwd=self._folder)
        return self

    def __exit__(self, *_):
        for name in list(self._processes):
            self.kill(name)

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def leader(self):
        """Wait for a running member that leads, by its own account. Return its name and term."""
        return wait_for(lambda: next(filter(None, map(self._if_leading, self._processes)), None), "a leader")

    def _if_leading(self, name):
        assert self._processes[name].poll() is None
        # A status gives the term of the last entry applied, which at first is the former leader's. A read is answered
        # only once an entry of the new term has been applied.
        if (
            self._term_as_leader(name)
            and self._ask(name, "kv/range", key="AA==")
            and (term := self._term_as_leader(name))
        ):
            return name, term
        return None

    def _term_as_leader(self, name):
        status = self._ask(name, "maintenance/status")
        return status and status.get("leader") == status["header"]["member_id"] and int(status["raftTerm"])

    def _ask(self, name, call, **request):
        try:
            return (
                httpx.post(f"{self._urls[name][0]}/v3/{call}", json=request, trust_env=False).raise_for_status().json()
            )
        except (httpx.HTTPError, json.JSONDecodeError):
            return None
