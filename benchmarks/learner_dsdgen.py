"""Run by path in a Python that has DuckDB 1.1.3: writes the TPC-DS tables as CSV, with their schema and the queries."""

import json
import sys
from pathlib import Path

import duckdb

if __name__ == "__main__":
    scale, folder = float(sys.argv[1]), Path(sys.argv[2])
    with duckdb.connect(config={"autoinstall_known_extensions": "false", "threads": 1}) as connection:
        connection.execute(f"CALL dsdgen(sf = {scale})")
        tables = dict(connection.execute("SELECT table_name, sql FROM duckdb_tables()").fetchall())
        for name in tables:
            connection.table(name).write_csv(str(folder / f"{name}.csv"), header=False)
        queries = dict(connection.execute("FROM tpcds_queries()").fetchall())
    (folder / "tpcds.json").write_text(json.dumps({"tables": tables, "queries": queries}))
