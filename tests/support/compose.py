"""The Compose stack without Docker: each service's own command and health check, as a process on loopback."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

from tests.support.servers import ROOT, free_ports, wait_for
from tools import parts

FOLDER = ROOT / "compose"
TOPIC = "kafka://kafka:19092/retroscope"
PORTS = (8470, 8471, 8786, 9090)


def run_config(**variables):
    parts.require("docker-compose")
    command = ["docker-compose", "--file", FOLDER / "compose.yaml", "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, env={"PATH": os.environ["PATH"], **variables}, capture_output=True, text=True)


def services(**variables):
    ran = run_config(**variables)
    assert (ran.returncode, ran.stderr) == (0, "")
    return json.loads(ran.stdout)["services"]


def on_host(service, path):
    """Return the file of the repository that a service sees at `path`."""
    for mount in service["volumes"]:
        if mount["type"] == "bind" and Path(path).is_relative_to(mount["target"]):
            return Path(mount["source"], Path(path).relative_to(mount["target"]))
    raise AssertionError(f"nothing is mounted at {path}")


class Stack:
    """Only addresses, paths and the pace of scrapes differ from compose.yaml. The broker is the tests' own."""

    def __init__(self, folder, topic_url, serve_options):
        parts.require("prometheus")
        self.folder, self.topic_url = folder, topic_url
        self.token = secrets.token_hex(16)
        self.services = services(RETROSCOPE_TOKEN=self.token, SERVE_OPTIONS=serve_options)
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.server_url = f"http://127.0.0.1:{self.ports[8470]}"
        self.processes = {}

    def __enter__(self):
        try:
            self._configure_prometheus()
            for name in "prometheus", "worker", "demo", "server":
                self._start(name)
            self._await_health("server")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def output(self, name):
        return (self.folder / f"{name}.log").read_text()

    def prometheus(self, route, **parameters):
        url = f"http://127.0.0.1:{self.ports[9090]}/api/v1/{route}?{urllib.parse.urlencode(parameters, doseq=True)}"
        with urllib.request.urlopen(url, timeout=30) as response:
            return json.load(response)["data"]

    def samples(self, expression):
        return self.prometheus("query", query=expression)["result"]

    def _configure_prometheus(self):
        (self.folder / "run/secrets").mkdir(parents=True)
        (self.folder / "run/secrets" / self.services["prometheus"]["secrets"][0]["source"]).write_text(self.token)
        copy = shutil.copytree(on_host(self.services["prometheus"], "/etc/prometheus"), self.folder / "etc/prometheus")
        settings = copy / "prometheus.yml"
        settings.write_text(self._local("prometheus", settings.read_text()).replace("_interval: 5s", "_interval: 1s"))

    def _local(self, name, text):
        def path(found):
            if found[0].startswith(("/etc/retroscope/", "/monitors/")):
                return str(on_host(self.services[name], found[0]))
            return f"{self.folder}{found[0]}"

        text = re.sub(r"(?<![\w/])/(data|etc|monitors|prometheus|run)\b[\w./-]*", path, text)
        text = re.sub(rf"0\.0\.0\.0|\b({'|'.join(self.services)})(?=:\d{{4}}\b)", "127.0.0.1", text)
        text = re.sub(rf"\b({'|'.join(map(str, PORTS))})\b", lambda found: str(self.ports[int(found[0])]), text)
        return text.replace(TOPIC, self.topic_url)

    def _launch(self, name, command, **options):
        own = {key: self._local(name, value) for key, value in self.services[name].get("environment", {}).items()}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = {"PATH": path, "HOME": str(self.folder), "TMPDIR": str(self.folder), **own}
        local = [self._local(name, word) for word in command]
        return subprocess.Popen(local, cwd=self.folder, env=environment, start_new_session=True, **options)

    def _start(self, name):
        if name in self.processes or name == "kafka":
            return
        service = self.services[name]
        for other, need in service.get("depends_on", {}).items():
            self._start(other)
            if need["condition"] == "service_healthy" and other != "kafka":
                self._await_health(other)
        entry_point = [] if "build" in service else [name]
        with (self.folder / f"{name}.log").open("wb") as log:
            self.processes[name] = self._launch(name, entry_point + service["command"], stdout=log, stderr=log)

    def _await_health(self, name):
        def healthy():
            assert self.processes[name].poll() is None, self.output(name)
            check = self.services[name]["healthcheck"]["test"][1:]
            return self._launch(name, check, stderr=subprocess.DEVNULL).wait() == 0

        wait_for(healthy, f"{name} to be healthy", timeout_s=120, pause_s=0.5)  # each check starts a Python
