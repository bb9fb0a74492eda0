"""Ask what a whole distributed system looked like.

>>> result = retroscope.open("store").query("SELECT vr1 FROM setd WHEN MAX(vr1) - MIN(vr1) >= 2")
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from retroscope.api.database import Database
    from retroscope.api.remote import Server
    from retroscope.blockstore.files import StoreError
    from retroscope.rql.errors import QueryError

__all__ = ["QueryError", "StoreError", "open"]

# Nothing heavy is imported here, since every command starts by importing this.
_HOMES = {"QueryError": "retroscope.rql.errors", "StoreError": "retroscope.blockstore.files"}


def open(url: str | os.PathLike[str], *, token: str | None = None) -> Database | Server:
    """Open a folder, an `s3://` URL, or a server's `http://` URL. Raises `StoreError` if there is no store.

    A server's token defaults to RETROSCOPE_TOKEN.
    """
    if os.fspath(url).startswith(("http://", "https://")):
        from retroscope.api.remote import Server

        return Server(os.fspath(url), token)
    from retroscope.api.database import Database
    from retroscope.blockstore.store import Store

    return Database(Store.open(url))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'retroscope' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
