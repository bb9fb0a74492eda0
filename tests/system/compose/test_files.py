"""What can be known of the stack without running it."""

import itertools
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.support.compose import FOLDER, on_host, run_config, services
from tests.support.servers import ROOT
from tools import parts

DASHBOARDS = sorted((FOLDER / "grafana/dashboards").glob("*.json"))


@pytest.fixture(scope="module")
def stack(servers_allowed):
    return services(RETROSCOPE_TOKEN="test-only-token")


def test_compose_accepts_the_stack_and_its_files_exist(stack):
    assert set(stack) == {"kafka", "ingest", "scheduler", "worker", "server", "demo", "prometheus", "grafana"}
    for service in stack.values():
        for mount in (mount for mount in service.get("volumes", []) if mount["type"] == "bind"):
            assert Path(mount["source"]).exists() and mount["read_only"], mount
        if build := service.get("build"):
            assert Path(build["context"], build["dockerfile"]).is_file()


def test_ports_are_published_on_loopback_only(stack):
    published = {(name, port["host_ip"]) for name, service in stack.items() for port in service.get("ports", [])}
    assert published == {(name, "127.0.0.1") for name in ("kafka", "server", "prometheus", "grafana")}
    assert not any("network_mode" in service for service in stack.values())


def test_only_the_server_can_reach_dask(stack):
    networks = {name: set(service["networks"]) for name, service in stack.items() if "dask" in service["networks"]}
    assert networks == {"scheduler": {"dask"}, "worker": {"dask"}, "server": {"dask", "default"}}


@pytest.mark.parametrize("variables", [{}, {"RETROSCOPE_TOKEN": ""}])
def test_there_is_no_default_token(servers_allowed, variables):
    ran = run_config(**variables)
    assert ran.returncode and "put a token in compose/.env" in ran.stderr


def test_the_image_gets_every_package_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = {pattern.rstrip("*") for pattern in project["tool"]["setuptools"]["packages"]["find"]["include"]}
    packages |= {link.resolve().name for link in (ROOT / "retroscope").iterdir() if link.is_symlink()}
    patterns = (FOLDER / "Dockerfile.dockerignore").read_text().splitlines()
    admitted = {pattern[1:] for pattern in patterns if pattern.startswith("!")}
    assert "*" in patterns and admitted == packages | {"pyproject.toml", "constraints.txt", "README.md"}
    extras = re.search(r"/source\[(.*)\]", (FOLDER / "Dockerfile").read_text())[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()


def test_promtool_passes_the_rules_tests(servers_allowed):
    parts.require("promtool")
    ran = subprocess.run(
        ["promtool", "test", "rules", "rules_test.yml"], cwd=FOLDER / "prometheus", capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_every_alert_is_seen_to_fire_there():
    rules, tests = (yaml.safe_load((FOLDER / f"prometheus/{name}.yml").read_text()) for name in ("rules", "rules_test"))
    checks = (check for test in tests["tests"] for check in test.get("alert_rule_test", []))
    fired = {check["alertname"] for check in checks if check["exp_alerts"]}
    assert fired == {rule["alert"] for group in rules["groups"] for rule in group["rules"]}


def test_grafana_is_pointed_at_prometheus_and_the_dashboards(stack):
    grafana = stack["grafana"]

    def provisioned(kind):
        (file,) = on_host(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(file.read_text())

    (source,), (provider,) = provisioned("datasources")["datasources"], provisioned("dashboards")["providers"]
    assert (source["uid"], source["url"]) == (
        "prometheus",
        f"http://prometheus:{stack['prometheus']['ports'][0]['target']}",
    )
    assert sorted(on_host(grafana, provider["options"]["path"]).iterdir()) == DASHBOARDS
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]) in DASHBOARDS
    assert len({json.loads(file.read_text())["uid"] for file in DASHBOARDS}) == len(DASHBOARDS)


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_a_dashboard_links_to_the_web_console_and_its_panels_fit(stack, file):
    dashboard = json.loads(file.read_text())
    console = f"http://localhost:{stack['server']['ports'][0]['published']}/"
    assert any(link.get("url", "").startswith(console) for link in dashboard["links"])
    taken = []
    for panel in dashboard["panels"]:
        x, y, width, height = (panel["gridPos"][name] for name in "xywh")
        taken += itertools.product(range(x, x + width), range(y, y + height))
        assert "targets" not in panel or panel["datasource"] == {"type": "prometheus", "uid": "prometheus"}
    assert len(taken) == len(set(taken)) and max(taken)[0] < 24
