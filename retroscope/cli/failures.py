"""What the user is told when a command fails."""

from __future__ import annotations

import traceback

from retrolog.redaction import redact
from retroscope.output.text import printable

# The errors whose message is for the user. They are named, not imported, since some need an extra or load slowly.
MENDABLE = {
    "learner_bridge.errors.LearnerError",
    "playback_bridge.model.PlaybackError",
    "retroscope.blockstore.files.StoreError",
    "retroscope.cli.status.Refused",
    "retroscope.demo.processes.DemoError",
    "retroscope.ingest.kafka.broker.IngestError",
    "retroscope.ingest.formats.errors.BadInput",
    "retroscope.monitors.definitions.BadMonitors",
    "retroscope.rql.errors.QueryError",
    "retroscope.server.guard.CannotServe",
}
_EXTRAS = {
    **dict.fromkeys(("aiokafka", "faust", "kafka", "mode"), "`kafka`"),
    **dict.fromkeys(("dask", "distributed"), "`dask`"),
    **dict.fromkeys(("duckdb", "psycopg"), "`learner` or `playback`"),
}


def explain(error: BaseException) -> str:
    """Return one message for what the user can mend, and a traceback for a fault in Retroscope."""
    if any(f"{kind.__module__}.{kind.__name__}" in MENDABLE for kind in type(error).__mro__):
        text = f"error: {error}"
    elif isinstance(error, OSError):
        text = f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
    elif isinstance(error, ModuleNotFoundError) and (package := str(error.name).partition(".")[0]) in _EXTRAS:
        text = f"error: this needs the package {package}: install Retroscope with its {_EXTRAS[package]} extra"
    elif isinstance(error, MemoryError):
        text = "error: out of memory"
    else:
        text = "".join(traceback.format_exception(error)) + "error: Retroscope failed, and the above is a bug to report"
    return "\n".join(map(printable, redact(text).split("\n")))
