"""Retroscope as a user gets it: in an empty venv outside the checkout, with no extras."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.client import ROOT

PIP = [sys.executable, "-m", "pip"]
TOP_LEVEL_NAMES = """
from importlib.metadata import packages_distributions
print(*sorted(name for name, owners in packages_distributions().items() if "retroscope" in owners))
"""


def run(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(servers_allowed, tmp_path_factory):
    """Holds `venv`, with only Retroscope's dependencies, and `repo`, a repository of the checkout's files."""
    folder = tmp_path_factory.mktemp("install")
    for name in run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if (ROOT / name).is_file() or (ROOT / name).is_symlink():
            (folder / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "repo" / name, follow_symlinks=False)
    git = "git", "-C", "repo", "-c", "user.name=test", "-c", "user.email=test@example.com"
    run(folder, *git, "init")
    run(folder, *git, "add", ".")
    run(folder, *git, "commit", "--no-gpg-sign", "-m", "Retroscope")
    run(folder, sys.executable, "-m", "venv", "--without-pip", "venv")
    # uv links the dependencies from its cache, where pip would unpack them for half a minute.
    dependencies = "--requirement", "repo/pyproject.toml", "--constraint", "repo/constraints.txt"
    run(folder, sys.executable, "-m", "uv", "pip", "install", "--python", "venv/bin/python", *dependencies)
    yield folder
    shutil.rmtree(folder / "venv")  # hundreds of megabytes, which pytest would keep for three runs


def wheel(folder):
    run(folder, *PIP, "wheel", "--no-deps", "--wheel-dir", "dist", "./repo")
    [built] = (folder / "dist").iterdir()
    return built


def git_url(folder):
    return f"git+{(folder / 'repo').as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_works_once_installed(folder, tmp_path, source):
    pip = *PIP, "--python", folder / "venv/bin/python"
    command = folder / "venv/bin/retroscope"
    if command.exists():
        run(folder, *pip, "uninstall", "--yes", "retroscope")
    run(folder, *pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source(folder))

    shown = run(tmp_path, command, "demo")
    assert len(re.findall(r"^[1-9][\d,]* of [\d,]+ cuts", shown.partition("\n6. ")[0], re.MULTILINE)) == 5, shown
    assert re.search(r"POSSIBLY finds ([1-9]\d*) of the \1 true", shown), shown
    assert "INCOMPLETE" not in shown
    run(tmp_path, command, "check", "--store=retroscope-demo", 'SELECT vr1 FROM setd WHEN vr1["n3"] > vr1["n1"]')

    added = run(tmp_path, folder / "venv/bin/python", "-c", TOP_LEVEL_NAMES)
    assert added.split() == ["learner_bridge", "playback_bridge", "retrolog", "retroscope"]


def test_a_service_may_have_its_own_packages_of_common_names(tmp_path):
    """This runs on the editable install."""
    for name in "blockstore", "ingest", "rql", "workers":
        assert (
            run(tmp_path, sys.executable, "-c", f"import importlib.util as u; print(u.find_spec({name!r}))") == "None\n"
        )
        (tmp_path / f"{name}.py").write_text("")
    (tmp_path / "test_service.py").write_text((ROOT / "examples/test_lock.py").read_text())
    assert " passed" in run(tmp_path, sys.executable, "-m", "pytest")
