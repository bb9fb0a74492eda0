"""What the process that forks the tests loads once, so that no test has to."""

# ruff: noqa: F401
import httpx
import pytest

import learner_bridge.sources
import learner_bridge.telemetry_file
import playback_bridge.running
import retroscope.cli
import retroscope.commands.failures
import retroscope.commands.reporting
import retroscope.server.running
from retroscope.rql.parser import parse

parse("SELECT x FROM log")
