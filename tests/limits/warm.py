"""What the process that forks the tests loads once, so that no test has to."""

# ruff: noqa: F401
import httpx
import pandas  # which PyArrow would import
import pytest

import learner_bridge.plans.sources
import learner_bridge.plans.telemetry_file
import playback_bridge.replay.runner
import retroscope.cli.app
import retroscope.cli.failures
import retroscope.cli.reporting
import retroscope.server.running
from retroscope.rql.syntax.parser import parse

parse("SELECT x FROM log")
