"""A server that runs for months keeps only what it still uses."""

import weakref

from retroscope.blockstore.cache import Cache


class Thing:
    pass


def test_what_goes_unused_is_freed_and_what_is_asked_for_each_second_is_made_once():
    now_s, made = 0, []
    cache = Cache(100, lambda: now_s)

    def make():
        made.append(weakref.ref(thing := Thing()))
        return thing

    cache.get("once", make, lambda _: 1)
    while (now_s := now_s + 1) < 20:
        cache.get("often", make, lambda _: 1)
    assert [each() is None for each in made] == [True, False]
