"""Making a small search save memory and work as a large one does."""

import contextlib
from unittest import mock

from retroscope.workers.evaluate import search
from retroscope.workers.scan import broadcast, pairs


@contextlib.contextmanager
def thrift():
    """Keys, pairs and texts are freed, and keys are spared unkeyed writes, however few there are."""
    with (
        mock.patch.multiple(search, LEAST_KEYS_TO_FREE=0, LEAST_TEXT_BYTES_TO_FREE=0),
        mock.patch.multiple(pairs, LEAST_RANKS=0, LEAST_VISITED_RANKS=0),
        mock.patch.object(broadcast, "LEAST_KEYS_TO_SPARE", 0),
    ):
        yield
