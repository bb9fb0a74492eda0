"""TPC-DS in PostgreSQL, and its queries with other parameters. Data and queries are taken from DuckDB at run time."""

from __future__ import annotations

import json
import random
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from learner_bridge.postgres import Connection
from playback_bridge.replay.candidates import parse_candidate

SCALE = 0.1

_FOLDER = Path(__file__).parents[1] / "build" / f"tpcds-{SCALE}"
_GENERATOR = "duckdb==1.1.3"  # the last release that comes with the generator and the queries
# The primary keys of the specification. That of any other table is its first column.
_KEYS = {
    "store_sales": "ss_item_sk, ss_ticket_number",
    "store_returns": "sr_item_sk, sr_ticket_number",
    "catalog_sales": "cs_item_sk, cs_order_number",
    "catalog_returns": "cr_item_sk, cr_order_number",
    "web_sales": "ws_item_sk, ws_order_number",
    "web_returns": "wr_item_sk, wr_order_number",
    "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk",
}
_FIRST_YEAR, _LAST_YEAR = 1998, 2002  # of the sales
_YEAR = re.compile(r"(?<![\w.])(199[89]|200[0-2])(?![\d.])(?: ?([+-]) ?([12])\b(?!-))?")
_MONTH_NUMBER = re.compile(r"(?<![\w.])(1176|1200|1212)(?![\d.])")  # d_month_seq counts from 1900
_TEXTS = (
    ("Books", "Children", "Electronics", "Home", "Jewelry", "Men", "Music", "Shoes", "Sports", "Women"),
    ("Primary", "Secondary", "College", "2 yr Degree", "4 yr Degree", "Advanced Degree"),
    ("GA", "IL", "KY", "TX", "VA", "KS", "MO", "IA", "NE", "NC"),
    ("powder", "khaki", "brown", "honeydew", "floral", "deep", "peach", "slate", "purple", "blanched"),
    ("Edgewood", "Greenwood", "Oakland", "Riverside", "Salem", "Union"),
    ("reason 28", "Package was damaged", "Stopped working", "Did not get it on time"),
)
# A number that follows one of these moves by a common step, within a range.
_NUMBERS = {
    r"d_moy ?= ?": range(1, 13),
    r"i_manager_id ?= ?": range(1, 101),
    r"i_manufact_id = ": range(1, 1001),
    r"hd_dep_count = ": range(10),
    r"ss_store_sk = ": range(1, 7),
    r"ss_quantity BETWEEN ": range(86),
}


def load(connection: Connection) -> dict[str, str]:
    """Make the tables, and return the queries by name."""
    if not (_FOLDER / "tpcds.json").exists():  # which is written last
        shutil.rmtree(_FOLDER, ignore_errors=True)
        _FOLDER.mkdir(parents=True)
        script = Path(__file__).with_name("learner_dsdgen.py")
        subprocess.run([parse_candidate(_GENERATOR).python(), script, str(SCALE), _FOLDER], check=True)
    made = json.loads((_FOLDER / "tpcds.json").read_bytes())
    for name, definition in made["tables"].items():
        connection.execute(definition.replace("CREATE", "CREATE UNLOGGED", 1))
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
            copy.write((_FOLDER / f"{name}.csv").read_bytes())
        first_column = definition.partition("(")[2].split()[0]
        connection.execute(f"ALTER TABLE {name} ADD PRIMARY KEY ({_KEYS.get(name, first_column)})")
    connection.execute("VACUUM ANALYZE")
    return {f"q{number}": sql for number, sql in made["queries"].items()}


def variants(sql: str, seed: str, wanted: int) -> list[str]:
    """Return `wanted` forms of a query that differ in their parameters, or as many as there are."""
    chance = random.Random(seed)
    return list(dict.fromkeys(_varied(sql, chance) for _ in range(20 * wanted)))[:wanted]


def _varied(sql: str, chance: random.Random) -> str:
    years = [int(year) + int(f"{sign}{more}" or 0) * both for year, sign, more in _YEAR.findall(sql) for both in (0, 1)]
    sql = _moved(sql, _YEAR, years, range(_FIRST_YEAR, _LAST_YEAR + 1), chance)
    sql = _moved(sql, _MONTH_NUMBER, list(map(int, _MONTH_NUMBER.findall(sql))), range(1176, 1213), chance)
    for before, allowed in _NUMBERS.items():
        pattern = re.compile(rf"\b{before}(\d+)")
        sql = _moved(sql, pattern, list(map(int, pattern.findall(sql))), allowed, chance)
    renamed = {old: new for texts in _TEXTS for old, new in zip(texts, chance.sample(texts, len(texts)), strict=True)}
    return re.sub(r"'([^']*)'", lambda found: f"'{renamed.get(found[1], found[1])}'", sql)


def _moved(sql: str, pattern: re.Pattern[str], values: Sequence[int], allowed: range, chance: random.Random) -> str:
    """Add one step to each number that `pattern` finds, so that `values` stay in `allowed` and as far apart."""
    if not values:
        return sql
    step = chance.randint(min(allowed[0] - min(values), 0), max(allowed[-1] - max(values), 0))
    return pattern.sub(lambda found: found[0].replace(found[1], str(int(found[1]) + step), 1), sql)
