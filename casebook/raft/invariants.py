"""The queries of the Raft monitors file, by name."""

import tomllib
from pathlib import Path

FILE = Path(__file__).parents[2] / "compose/monitors/raft.toml"
QUERIES = {monitor["name"]: monitor["query"] for monitor in tomllib.loads(FILE.read_text())["monitor"]}
