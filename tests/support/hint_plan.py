"""The tests' PostgreSQL 17 with pg_hint_plan."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tests.support.postgres import Postgres
from tools import parts


@contextlib.contextmanager
def hinting_postgres(settings=None):
    """Run PostgreSQL 17 with pg_hint_plan where `LOAD` finds it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # the server may run as another user, who cannot see into the checkout
        shutil.copy(parts.folder("pg_hint_plan") / "root/usr/lib/postgresql/17/lib/pg_hint_plan.so", folder)
        with Postgres(17, {"dynamic_library_path": f"$libdir:{folder}", **(settings or {})}) as server:
            yield server
