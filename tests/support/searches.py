"""How far the seeded searches go. `SEARCH_SCALE=10` makes each ten times as long."""

import os


def scaled(count):
    return count * int(os.environ.get("SEARCH_SCALE", "1"))
