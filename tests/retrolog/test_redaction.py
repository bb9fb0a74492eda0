"""What `redact` hides, and what it leaves for the reader."""

import string
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retrolog.redaction import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://app:hunter2@db:5432/shop", "postgresql://***@db:5432/shop"),
        ("postgresql://app:P@ssw0rd@db/shop", "postgresql://***@db/shop"),
        ("postgresql://app:12/a#b?c d@db/shop", "postgresql://***@db/shop"),
        ("postgresql://me@corp:hunter2@db", "postgresql://***@db"),
        ("postgresql://app:hunter2", "postgresql://app:***"),
        ("/home/me/postgresql:/app:hunter2@db/shop", "/home/me/postgresql:/***@db/shop"),
        ("app:P@ssw0rd@db", "***@db"),
        ("--to=app:hunter2@db", "--to=***@db"),
        ("https://t0ken@example.org/x", "https://***@example.org/x"),
        ("postgresql://db/shop?user=app&password=a&b", "postgresql://db/shop?user=app&password=***"),
        ("postgresql://db/shop?password=a@b", "postgresql://***"),
        ("s3://b/x?region=r&secret_key=hunter2", "s3://b/x?region=r&secret_key=***"),
        ("http://server/?token=hunter2", "http://server/?token=***"),
        ("host=db password=hunter2 user=app", "host=db password=*** user=app"),
        ("host=db password = 'it\\'s mine' user=app", "host=db password = *** user=app"),
        ("PGPASSWORD=a\\ b psql", "PGPASSWORD=*** psql"),
        ("'s3://a:b@one' is not 's3://c:d@two'", "'s3://***@one' is not 's3://***@two'"),
        ("at http://one:80\nwrite to me@example.org", "at http://one:80\nwrite to me@example.org"),
    ],
)
def test_credentials_are_hidden_and_the_rest_is_kept(text: str, shown: str) -> None:
    assert redact(text) == shown
    assert redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a Kafka URL is kafka://HOST:PORT/TOPIC, or tcp://HOST:PORT",
        "kafka://a:9092,b:9092/topic",
        "no answer at http://127.0.0.1:8080: refused",
        "no answer at http://server: refused",
        "see (http://[::1]:8080/x) or 'http://server:80'.",
        "s3://bucket/store?endpoint_override=127.0.0.1:9000&scheme=http",
        "/home/me@corp/store",
        "error: me@corp wrote token = 3 at 12:00:01",
        "C:\\Users\\me@corp",
    ],
)
def test_a_text_without_credentials_is_unchanged(text: str) -> None:
    assert redact(text) == text


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.text(string.punctuation + "a1", max_size=6),
    st.text(string.punctuation + "a1 ", max_size=6),
    st.sampled_from(["{}", "cannot open {!r}: refused", "error: {} is no folder"]),
)
def test_no_part_of_any_password_is_left(first: str, second: str, message: str) -> None:
    url = f"postgresql://app:{first}QQ{second}ZZ@db/shop"
    for text in (url, str(Path(url))):
        assert not set("QZ") & set(redact(message.format(text)))


@pytest.mark.timeout(30)
@pytest.mark.parametrize("piece", ["a:/", "a://a:", "=a:", "?a", "a:/a:b ", "password='"])
def test_a_long_text_takes_linear_time(piece: str) -> None:
    assert redact("x\n" + piece * (200_000 // len(piece))).startswith("x\n")
