"""A small client of etcd's own lock service, through its JSON gateway."""

import contextlib
import threading
from base64 import b64decode, b64encode

import httpx


class Etcd:
    def __init__(self, url):
        self._http = httpx.Client(base_url=f"{url}/v3", timeout=None, trust_env=False)

    @contextlib.contextmanager
    def lock(self, name, lease_s):
        """Wait for the lock, and hold it on a lease that a thread renews."""
        while True:
            with self._lease(lease_s) as lease:
                try:
                    key = self._call("lock/lock", name=_encode(name), lease=lease)["key"]
                except httpx.HTTPStatusError:
                    if self._call("lease/timetolive", ID=lease).get("TTL") == "-1":
                        continue  # the lease ran out before the lock was granted, as it may on a busy machine
                    raise
                yield
                self._call("lock/unlock", key=key)
                return

    def get(self, key):
        found = self._call("kv/range", key=_encode(key)).get("kvs")
        return b64decode(found[0]["value"]).decode() if found else None

    def put(self, key, value):
        self._call("kv/put", key=_encode(key), value=_encode(value))

    @contextlib.contextmanager
    def _lease(self, lease_s):
        lease, done = self._call("lease/grant", TTL=lease_s)["ID"], threading.Event()

        def renew():
            while not done.wait(lease_s / 4):
                self._call("lease/keepalive", ID=lease)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield lease
        finally:
            done.set()

    def _call(self, method, **fields):
        return self._http.post(method, json=fields).raise_for_status().json()


def _encode(text):
    return b64encode(text.encode()).decode()
