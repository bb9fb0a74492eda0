"""The `retroscope` command: its subcommands, and the one place where a failure becomes an exit status."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from learner_bridge.cli import commands as learner
from playback_bridge.cli import commands as playback
from retroscope.cli import compact, console, demo, import_, info, ingest, query, retire, serve
from retroscope.cli.paths import refuse_urls_as_paths
from retroscope.cli.status import Finished, Status

_UsageError: Any = typer.BadParameter.__base__  # Typer has its own copy of Click, and does not export this

app = typer.Typer(
    help="Ask what a whole distributed system looked like. Start with: retroscope demo",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich's help takes longer to import than all the rest, and reads brackets as markup
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"retroscope {version('retroscope')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


app.command("demo")(demo.demo)
app.command("import")(import_.import_)
app.command("query")(query.query)
app.command("check")(query.check)
app.command("console")(console.console)
app.command("serve")(serve.serve)
app.command("info")(info.info)
app.command("compact")(compact.compact)
app.command("retire")(retire.retire)
app.command("ingest")(ingest.ingest)
app.add_typer(learner.app, name="learner")
app.add_typer(playback.app, name="playback")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. No failure gives 0, 1 or 3, which are verdicts."""
    # Otherwise a tenth of a short command's time goes on searching the imported modules for garbage.
    # The last number lets a server's old garbage wait for a dozen such collections, not for over a hundred.
    gc.set_threshold(50_000, 10, 0)
    atexit.register(gc.freeze)
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        status = _run(arguments)
    except KeyboardInterrupt:
        status = Status.INTERRUPTED
    except BaseException as error:
        status = Status.FAILED
        with contextlib.suppress(Exception):  # stderr may be what failed
            from retroscope.cli.failures import explain

            print(explain(error), file=sys.stderr)
    _drop_unwritable_output()
    return int(status)


def _run(arguments: Sequence[str] | None) -> int:
    command = typer.main.get_command(app)
    refuse_urls_as_paths(command)
    try:
        code = command.main(arguments, prog_name="retroscope", standalone_mode=False) or Status.OK
    except Finished as finished:
        return finished.status
    except _UsageError as error:
        from retrolog.redaction import redact

        error.show(usage := io.StringIO())  # it quotes the arguments
        print(redact(usage.getvalue()), end="", file=sys.stderr)
        return Status.FAILED
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):
            return Status.BROKEN_PIPE
        code = stop.code
    if code not in (Status.OK, Status.INTERRUPTED):
        return Status.FAILED  # Typer has said why, but exits with 1 for some failures
    sys.stdout.flush()
    return int(code)


def _drop_unwritable_output() -> None:
    """Keep Python from flushing a broken stream on its way out, which prints an error and changes the status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
