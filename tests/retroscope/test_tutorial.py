"""docs/tutorial.md, followed from top to bottom: each file is saved, and each command prints what the page shows."""

import contextlib
import os
import re
import shlex
import subprocess
import sys

import httpx
import pytest

from tests.support.command_line import run
from tests.support.pages import blocks
from tests.support.servers import wait_for
from tests.support.serving import Serving

PAGE = "docs/tutorial.md"
# What differs from one run to the next: times, durations, and the widths of the columns that hold them.
VARYING = r"\d{4}-\d\d-\d\dT[\d:.]+Z|\d\d:\d\d:[\d.]+|\d[\d.]* ?[nuµm]?s\b(?: \([\d:]+\))?|─+"


def is_shown(shown, printed):
    """In `shown`, a line of `...` stands for any lines."""
    shown, printed = (
        "".join(" ".join(line.split()) + "\n" for line in re.sub(VARYING, "~", text).splitlines())
        for text in (shown, printed)
    )
    return re.fullmatch(re.escape(shown).replace(re.escape("...\n"), "(.*\n)*"), printed) is not None


def patched(text, diff):
    for hunk in diff.split("@@\n"):
        before, after = (
            "".join(line[1:] + "\n" for line in hunk.splitlines() if not line.startswith(sign)) for sign in "+-"
        )
        assert text.count(before) == 1, before
        text = text.replace(before, after)
    return text


class Terminal:
    """The reader's shell. Servers take free ports, and commands are given those in place of the page's."""

    def __init__(self, stack, monkeypatch):
        self._stack, self._monkeypatch = stack, monkeypatch
        self._addresses = {}
        self._job = None

    def enter(self, command, shown):
        for theirs, ours in self._addresses.items():
            command = command.replace(theirs, ours)
        words = shlex.split(command)
        environment = dict(os.environ)
        while "=" in words[0]:
            environment.update([words.pop(0).split("=")])
        match words:
            case ["export", *settings]:
                for setting in settings:
                    self._monkeypatch.setenv(*setting.split("="))
            case ["python", script, port, "2>", _, "&"]:
                assert shown == f"http://127.0.0.1:{port}\n"
                job = subprocess.Popen([sys.executable, script, "0"], env=environment, stdout=subprocess.PIPE)
                self._job = self._stack.enter_context(job)
                self._stack.callback(job.kill)
                self._addresses[shown.strip()] = job.stdout.readline().decode().strip()
            case ["kill", "$!", *_]:
                self._job.terminate()
                self._job.wait()
            case ["retroscope", "serve", "--store", store, *options, "&"]:
                server = self._stack.enter_context(Serving(store, *options))
                self._addresses[re.fullmatch(r"serving on (\S+)\n", shown)[1]] = server.url
            case ["curl", "-s", url, "|", "grep", "-E", pattern]:
                wait_for(lambda: self._lines(url, pattern) == shown.splitlines(), shown)
            case ["retroscope", *arguments]:
                ran = run(*arguments)
                assert is_shown(shown, ran.out + ran.err), ran.out + ran.err
            case ["python" | "pytest" as program, *arguments]:
                start = [sys.executable, *(["-m", "pytest"] if program == "pytest" else [])]
                done = subprocess.run([*start, *arguments], env=environment, capture_output=True, text=True)
                assert is_shown(shown, done.stdout + done.stderr), done.stdout + done.stderr
            case _:
                pytest.fail(f"this test cannot run {command}")

    @staticmethod
    def _lines(url, pattern):
        text = httpx.get(url, timeout=60, trust_env=False).text
        return [line for line in text.splitlines() if re.search(pattern, line)]


def test_the_tutorial(servers_allowed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The reader has only Retroscope's plugin, and the others are slow to load.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p retroscope.testing --basetemp=temp")
    entered = []
    with contextlib.ExitStack() as stack:
        terminal = Terminal(stack, monkeypatch)
        for block in blocks(PAGE, "python|toml|diff|console"):
            if named := re.match(r"# (\S+)\n", block):
                path = tmp_path / named[1]
                path.write_text(patched(path.read_text(), block[named.end() :]) if path.exists() else block)
                continue
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.replace("\\\n", ""), re.M):
                terminal.enter(command, shown)
                entered.append(command.split()[0])
    assert (entered.count("retroscope"), entered.count("curl"), entered.count("pytest")) == (3, 2, 2)
