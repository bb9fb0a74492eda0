"""Run by path, as `python launch.py ENGINE`, in a Python that need not have Retroscope."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    # Putting our site-packages on the path instead would lend our DuckDB to a candidate that has none.
    spec = importlib.util.spec_from_file_location("playback_drivers", Path(__file__).with_name("__init__.py"))
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{spec.name}.server").serve(sys.argv[1])
