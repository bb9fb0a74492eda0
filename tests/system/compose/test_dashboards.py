"""The dashboards against the schema in Grafana's own SDK."""

import json

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.cog.runtime import UnknownDataquery, panelcfg_config
from grafana_foundation_sdk.models.dashboard import Dashboard, Panel

from tests.support.compose import FOLDER
from tests.support.schemas import lost, misfits

DASHBOARDS = sorted((FOLDER / "grafana/dashboards").glob("*.json"))


def faults(written):
    register_default_plugins()
    dashboard = Dashboard.from_json(written)
    found = [*lost(written, json.loads(JSONEncoder().encode(dashboard))), *misfits(dashboard)]
    # What the SDK has no plugin for, it keeps unread.
    for panel in (panel for panel in dashboard.panels if isinstance(panel, Panel)):
        if not panelcfg_config(panel.type_val):
            found.append(f"there is no panel {panel.type_val}")
        if any(isinstance(target, UnknownDataquery) for target in panel.targets):
            found.append(f"{panel.title} asks an unknown data source")
    return found


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_grafana_knows_every_key_and_value(file):
    assert faults(json.loads(file.read_text())) == []


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ('"refresh": "5s"', '"refersh": "5s"', ".refersh"),
        ('"legendFormat"', '"legend_format"', ".legend_format"),
        ('"graphMode"', '"graphmode"', ".graphmode"),
        ('"colorMode": "value"', '"colorMode": "values"', "'values'"),
        ('"mode": "absolute"', '"mode": "fixed"', "'fixed'"),
        ('"w": 6', '"w": "6"', "'6'"),
        ('"type": "stat"', '"type": "stats"', "no panel stats"),
        ('"type": "prometheus"', '"type": "promtheus"', "unknown data source"),
    ],
)
def test_a_planted_fault_is_found(right, wrong, fault):
    text = (FOLDER / "grafana/dashboards/monitors.json").read_text()
    assert any(fault in found for found in faults(json.loads(text.replace(right, wrong))))
