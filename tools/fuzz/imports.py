"""A file and its options, imported into a new store.

An input's first line holds the options, as `name=value` with tabs between them. The rest is the file.
"""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from random import Random

from retroscope.blockstore.store import Store
from retroscope.blockstore.writes import RECEIPTS
from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import import_files
from tools.fuzz.outcomes import check_refusal, read_back
from tools.fuzz.trees import mutate_tree

_NAMED = ("log", "time", "time_unit", "node", "key", "node_name", "send", "receive", "clock")
_TEXTS = [
    *("", " ", "\0", "\x1b[2J", "\ufeff", "`", ".", "a.b", "é" * 300, "time", "Time", "ts", "node", "key"),
    *("0", "-0", "+1", "007", "1.", ".5", "-0.0", "1e99", "1e-99", "1e999", "nan", "-inf", "TRUE", "N/A", "−1", "٣"),
    *("1,5", "1,234", "1.234,5", "(5)", "9007199254740993", "9223372036854775807", "-9223372036854775809", "9" * 400),
    *("1767225600", "1767225600.5", "1767225600000", "9214646399.999999999", "1970-01-01", "2261-12-31 23:59:59-23:59"),
    *("0000-00-00", "2026-02-30", "2026-01-01T24:00", "2026-01-01T23:59:60Z", "1 Jan 2026 0:00 pm", "01/02/2026"),
]
_EXTREMES = [*_TEXTS, None, True, [], {}, 0, -1, 2**63 - 1, 2**63, -(2**63), 10**400, 1e308, -0.0, 1e-320, 1767225600.5]


def check(name: str, data: bytes) -> bool:
    line, _, content = data.partition(b"\n")
    with tempfile.TemporaryDirectory() as folder:
        path, stored = Path(folder, name), Path(folder, "store")
        path.write_bytes(content)
        store = Store.open(stored, create=True)
        try:
            (report,) = import_files(store, [path], _options(line))
        except BadInput as error:
            check_refusal(str(error))
            assert not stored.exists(), "a failed import stored something"
            return False
        edges = store.snapshot().histories.get(RECEIPTS)
        assert read_back(store) == report.events + (edges.rows if edges else 0), (
            "the store does not hold what the import reported"
        )
        return True


def _options(line: bytes) -> ImportOptions:
    # Decoded as Python decodes a command's arguments.
    pairs = [option.partition("=")[::2] for option in line.decode(errors="surrogateescape").split("\t")]
    return ImportOptions(
        variables=dict(value.partition("=")[::2] for name, value in pairs if name == "var"),
        patterns=[value for name, value in pairs if name == "regex"],
        **{name: value for name, value in pairs if name in _NAMED},
        allow_missing_sends=("allow_missing_sends", "") in pairs,
    )


def mutate_rows(data: bytes, random: Random) -> bytes | None:
    options, *lines = data.split(b"\n")
    try:
        rows = [json.loads(line) for line in lines if line]
        mutate_tree(rows, random, _EXTREMES)
        return b"\n".join([options, *(json.dumps(row).encode() for row in rows)])
    except (ValueError, RecursionError):
        return None


def mutate_cells(data: bytes, random: Random) -> bytes | None:
    if not (cells := list(re.compile(rb"[^,;|\t\r\n\[\]]+").finditer(data, data.find(b"\n")))):
        return None
    cell, new = random.choice(cells), random.choice([random.choice(_TEXTS).encode(), random.choice(cells)[0]])
    return data[: cell.start()] + new + data[cell.end() :]


def mutate_in_place(data: bytes, random: Random) -> bytes | None:
    """Overwrite a few bytes, since a Parquet file whose length changes has no offset left that is right."""
    new = random.choice(
        [random.randbytes(1), bytes([random.randrange(32)]), random.randbytes(4), b"\xff" * 7 + b"\x7f"]
    )
    at = random.randrange(len(data) + 1)
    return (data[:at] + new + data[at + len(new) :])[: len(data)]
