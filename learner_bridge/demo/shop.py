"""A shop whose tables grow each day, and the reports that it runs on them.

Optimizers take columns to be independent, and these are not: a country lies in one region, a brand in one category,
an order is mostly sent from its customer's region, paid for in its channel's way, and shipped within days.
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

from learner_bridge.plans.hints import with_tags

SCHEMA = {
    "customers": "id integer, region text, country text, segment text",
    "products": "id integer, category text, brand text",
    "orders": "id integer, customer_id integer, placed date, channel text, warehouse text",
    "items": "order_id integer, product_id integer, shipped date, cents integer",
    "payments": "order_id integer, paid date, method text, cents integer",
}
INDEXES = (
    "customers (id)",
    "products (id)",
    "orders (id)",
    "orders (placed)",
    "orders (customer_id)",
    "items (order_id)",
    "items (shipped)",
    "payments (order_id)",
    "payments (paid)",
)

_OPENED = date(2026, 1, 1)
_CUSTOMERS, _PRODUCTS = 20_000, 2_000
_REGIONS = np.array(["north", "south", "east", "west"])
_CHANNELS = np.array(["app", "web", "store", "phone"])
_METHODS = np.array(["wallet", "card", "cash", "invoice"])
_SEGMENTS = np.array(["home", "trade", "public"])
_CATEGORIES = np.array(["tools", "toys", "food", "books", "garden"])
_GROWTH = 1.005  # a day


@dataclass(frozen=True)
class Job:
    name: str
    account: str
    sql: str

    @property
    def tagged(self) -> str:
        return with_tags(self.sql, self.name, self.account)


def midnight(day: int) -> datetime:
    return datetime.combine(_OPENED + timedelta(day), datetime.min.time(), UTC)


class Shop:
    """The same seed gives the same data and the same queries."""

    def __init__(self, seed: int, orders_a_day: int) -> None:
        self._seed, self._orders_a_day = seed, orders_a_day

    def dimensions(self) -> dict[str, pa.Table]:
        customer, product = np.arange(_CUSTOMERS), np.arange(_PRODUCTS)
        region, category = _REGIONS[customer % 4], _CATEGORIES[product % 5]
        country, brand = region + "-" + (customer // 4 % 2).astype(str), category + "-" + (product // 5 % 2).astype(str)
        return {
            "customers": _table("customers", customer, region, country, _SEGMENTS[customer % 3]),
            "products": _table("products", product, category, brand),
        }

    def sales(self, day: int, *, shifted: bool = False) -> dict[str, pa.Table]:
        """One day's rows. After the shift, any warehouse serves any region and any channel takes any payment."""
        random = np.random.default_rng([self._seed, day])
        count = round(self._orders_a_day * _GROWTH**day)
        order = day * 1_000_000 + np.arange(count)
        customer, channel = random.integers(_CUSTOMERS, size=count), random.integers(4, size=count)
        placed = np.full(count, np.datetime64(_OPENED) + day)

        def mostly(usual: np.ndarray) -> np.ndarray:
            return np.where(random.random(count) < (0 if shifted else 0.9), usual, random.integers(4, size=count))

        warehouse, method = _REGIONS[mostly(customer % 4)], _METHODS[mostly(channel)]
        of = np.repeat(np.arange(count), random.integers(1, 4, size=count))
        product, cents = random.integers(_PRODUCTS, size=len(of)), random.integers(100, 10_000, size=len(of))
        shipped = placed[of] + random.binomial(2, 0.15, size=len(of))
        return {
            "orders": _table("orders", order, customer, placed, _CHANNELS[channel], warehouse),
            "items": _table("items", order[of], product, shipped, cents),
            "payments": _table("payments", order, placed, method, np.bincount(of, cents).astype(int)),
        }

    def jobs(self, day: int, run: int) -> list[Job]:
        """One job of each pipeline, with parameters of its own, over the last few days that are complete."""
        random = np.random.default_rng([self._seed, day, run, 1])
        first, end = (_OPENED + timedelta(day - back) for back in (int(random.integers(2, 6)), 0))
        region, category, way = random.choice(_REGIONS), random.choice(_CATEGORIES), random.integers(4)
        placed, shipped, paid = (
            f"{column} >= DATE '{first}' AND {column} < DATE '{end}'" for column in ("o.placed", "i.shipped", "y.paid")
        )
        items, payments = "JOIN items i ON i.order_id = o.id", "JOIN payments y ON y.order_id = o.id"
        customers, products = "JOIN customers c ON c.id = o.customer_id", "JOIN products p ON p.id = i.product_id"
        channel = f"o.channel = '{_CHANNELS[way]}' AND y.method = '{_METHODS[way]}'"
        local = f"c.region = '{region}' AND o.warehouse = '{region}'"
        brand = f"p.category = '{category}' AND p.brand = '{category}-{random.integers(2)}'"
        country, customer = f"c.country = '{region}-{random.integers(2)}'", f"c.id = {random.integers(_CUSTOMERS)}"
        reports = (
            ("fulfilment", "logistics", "p.category", [items, products], [placed, shipped]),
            ("local_sales", "sales", "c.segment", [customers, items], [local, country, placed, shipped]),
            ("settlement", "finance", "c.region", [payments, items, customers], [channel, placed, paid, shipped]),
            ("brand_reach", "sales", "c.region", [items, products, customers], [brand, placed, shipped]),
            ("audit", "finance", "p.category", [payments, items, products, customers], [local, placed, paid]),
            # The optimizer needs no help with these two, and the last is best with nested loops.
            ("takings", "finance", "p.category", [items, products], [shipped]),
            ("history", "support", "p.category", [customers, items, products], [customer]),
        )
        return [Job(name, account, _report(by, joins, where)) for name, account, by, joins, where in reports]


def _report(by: str, joins: list[str], conditions: list[str]) -> str:
    tables = " ".join(["orders o", *joins])
    return f"SELECT {by}, count(*), sum(i.cents) FROM {tables} WHERE {' AND '.join(conditions)} GROUP BY {by}"


def _table(name: str, *columns: np.ndarray) -> pa.Table:
    return pa.table(list(columns), [column.split()[0] for column in SCHEMA[name].split(", ")])
