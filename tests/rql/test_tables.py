"""The parser's saved tables."""

import os
import subprocess
import sys

PARSE = """
from retroscope.rql.errors import QueryError
from retroscope.rql.syntax.parser import parse
print(parse("SELECT a FROM b WHEN MAX(a) > 1"))
try:
    parse("SELECT a FROM b WHEN MAX(a) >")
except QueryError as error:
    print(error)
"""


def test_saved_stale_and_torn_tables_all_parse_as_new_ones_do(tmp_path):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}

    def output():
        done = subprocess.run([sys.executable, "-c", PARSE], env=environment, capture_output=True, check=True)
        return done.stdout + done.stderr

    first = output()
    assert b"kind='query'" in first
    (saved,) = tmp_path.rglob("*.lark")
    whole = saved.read_bytes()
    for content in (whole, b"0" + whole, whole[: len(whole) // 2]):
        saved.write_bytes(content)
        assert output() == first
