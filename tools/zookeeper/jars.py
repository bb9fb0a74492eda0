"""What Maven builds from java/, and where it leaves it."""

from __future__ import annotations

import os
import subprocess

from tools import parts

JAVA = parts.ROOT / "java"
RETROLOG = JAVA / "retrolog" / "target" / "retrolog.jar"
AGENT = JAVA / "zookeeper-agent" / "target" / "retrolog-zookeeper-agent.jar"
_STUDY = JAVA / "zookeeper-study" / "target"
STUDY = _STUDY / "zookeeper-study.jar"


def build(*, test: bool = False) -> None:
    """Raises RuntimeError, with what Maven said, if the build or a test fails."""
    parts.require("java", "mvn")
    command = ["mvn", "--quiet", "--batch-mode", f"-DskipTests={str(not test).lower()}", "package"]
    done = subprocess.run(command, cwd=JAVA, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise RuntimeError(f"Maven failed:\n{done.stdout}")


def class_path(release: str) -> str:
    """Return the jars of a ZooKeeper release, such as 3.9, as Apache published them."""
    return os.pathsep.join(str(_STUDY / folder / "*") for folder in (release, "lib"))
