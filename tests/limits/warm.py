"""What the process that forks the tests loads once, so that no test has to."""

# ruff: noqa: F401
import httpx
import pytest

import learner_bridge.plans.sources
import learner_bridge.plans.telemetry_file
import playback_bridge.replay.runner
import retroscope.cli
import retroscope.commands.failures
import retroscope.commands.reporting
import retroscope.server.running
from retroscope.rql.parser import parse

parse("SELECT x FROM log")
