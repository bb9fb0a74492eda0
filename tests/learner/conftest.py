import pytest

from learner_bridge.postgres import connected
from tests.support.hint_plan import hinting_postgres

# Orders and their items of one day always join, which PostgreSQL takes to be so for one in a hundred.
TABLES = """
CREATE TABLE orders AS SELECT i AS id, i / 200 AS day, i % 500 AS customer_id FROM generate_series(0, 19999) i;
CREATE TABLE items AS SELECT i / 2 AS order_id, i / 400 AS day, i % 7 AS size FROM generate_series(0, 39999) i;
CREATE TABLE customers AS SELECT i AS id, 'r' || i % 5 AS region FROM generate_series(0, 499) i;
CREATE TABLE tags AS SELECT i AS order_id, i % 3 AS tag FROM generate_series(0, 19999) i;
CREATE UNIQUE INDEX ON orders (id); CREATE INDEX ON orders (day); CREATE INDEX ON items (order_id);
CREATE INDEX ON items (day); CREATE UNIQUE INDEX ON customers (id); ANALYZE
"""


@pytest.fixture(scope="session")
def hinting_server(servers_allowed):
    settings = {"logging_collector": "on", "log_destination": "stderr,csvlog,jsonlog", "log_timezone": "UTC"}
    with hinting_postgres(settings | {"session_preload_libraries": "auto_explain"}) as server:
        with connected(server.url()) as connection:
            connection.execute(TABLES)
        yield server


@pytest.fixture
def connection(hinting_server):
    with connected(hinting_server.url()) as connection:
        yield connection
