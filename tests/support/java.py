"""The Java build, and a service on the Java client."""

import contextlib
import functools
import os
import subprocess

from tools import parts
from tools.zookeeper import jars

_TARGET = jars.RETROLOG.parent


@functools.cache
def _failure():
    try:
        jars.build(test=True)
    except RuntimeError as error:
        return str(error)
    return None


def built():
    """Have Maven build and test java/, once."""
    parts.require("java")
    assert _failure() is None, _failure()


def class_path(*, kafka=False):
    built()
    libraries = [(_TARGET / "classpath").read_text()] if kafka else []
    return os.pathsep.join([str(jars.RETROLOG), str(_TARGET / "test-classes"), *libraries])


@contextlib.contextmanager
def java_peer(url, state, environment=None, **properties):
    """Run Peer.java as node `java`, and yield a function that gives it a command. It then exits normally."""
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path(kafka=str(url).startswith("kafka:"))]
    command += [*(f"-D{name}={value}" for name, value in properties.items()), "retroscope.retrolog.Peer"]
    settings = {"RETROLOG_URL": url, "RETROLOG_NODE": "java", "XDG_STATE_HOME": state, **(environment or {})}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={**os.environ, **settings}, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, "the Java peer has died"
            return answer.strip()

        ask.process = process
        try:
            yield ask
        except BaseException:
            process.kill()
            raise
