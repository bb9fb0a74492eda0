"""What every kind of part has in common."""

from __future__ import annotations

import abc
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path


class Unavailable(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Part(abc.ABC):
    """Its fields are its recipe: when one changes, the part is installed anew."""

    programs: tuple[str, ...] = ()  # which `install` writes launchers for
    needs: tuple[str, ...] = ()  # the programs of other parts that `install` runs
    remedy: str = ""  # the command to offer when `install` fails, if not that of trying again

    @abc.abstractmethod
    def install(self, place: Path) -> None: ...


def write_launcher(place: Path, name: str, program: Path | str, **environment: Path | str) -> None:
    """Only launchers go on PATH, so that what a part brings along hides nothing of the machine's."""
    if not Path(program).is_file():
        raise RuntimeError(f"it has no {program}")
    exports = "".join(f"export {key}={shlex.quote(str(value))}\n" for key, value in environment.items())
    launcher = place / "launchers" / name
    launcher.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(program))} "$@"\n')
    launcher.chmod(0o755)


def run(*command: Path | str, cwd: Path | None = None) -> str:
    """Return what the command printed. Raises RuntimeError, with that, if it fails."""
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}".strip())
    return done.stdout
