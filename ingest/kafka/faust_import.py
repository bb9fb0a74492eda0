"""Imports Faust where it cannot see its environment variables. Import this before Faust.

Faust reads some of them as it is imported. Kubernetes gives every pod FAUST_WEB_PORT=tcp://... if there is a service
named faust-web, and Faust then fails to read that as a number.
"""

import importlib
import os

_hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("FAUST_", "F_"))}
try:
    importlib.import_module("faust")
    importlib.import_module("faust.types._env")
finally:
    os.environ.update(_hidden)
