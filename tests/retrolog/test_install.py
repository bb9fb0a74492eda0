import shutil
import subprocess
import sys

from tests.support.client import ROOT, drained, values

SERVICE = """
import importlib.metadata, sys, retrolog, retrolog.carry, retrolog.handler
with retrolog.connect(sys.argv[1], "n1") as node:
    node.log("app").set("x", {1, 2})
print(*sorted({each.name for each in importlib.metadata.distributions()}))
print(*sorted({file.parts[0] for file in importlib.metadata.files("retrolog") if "dist-info" not in str(file)}))
"""


def test_the_client_installs_alone_from_a_git_url(servers_allowed, tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    shutil.copytree(ROOT / "retrolog", tmp_path / "repo/retrolog", ignore=shutil.ignore_patterns("__pycache__"))
    git = "git", "-C", "repo", "-c", "user.name=test", "-c", "user.email=test@example.com"
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "The client")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = tmp_path / "venv/bin/python"
    url = f"git+{(tmp_path / 'repo').as_uri()}#subdirectory=retrolog"
    run(sys.executable, "-m", "pip", "--python", python, "install", url)
    assert run(python, "-I", "-c", SERVICE, "store") == "msgspec retrolog\nretrolog\n"
    assert values(drained(tmp_path / "store"), "x") == [{1, 2}]
