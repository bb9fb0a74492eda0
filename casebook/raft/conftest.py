import contextlib

import pytest

from casebook.raft.cluster import Cluster
from tools import parts


@pytest.fixture
def start(retroscope, servers_allowed):
    """`start(release)` installs that release of PySyncObj, and returns a cluster that logs to the test's store."""
    with contextlib.ExitStack() as stack:

        def start(release, journals=None):
            cluster = Cluster(retroscope, parts.folder(f"pysyncobj-{release}") / "site", journals)
            stack.callback(cluster.close)
            cluster.start()
            return cluster

        yield start
