"""TLS and SASL, from settings to the real broker's listeners."""

import asyncio

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

import retrolog
from retrolog.kafka_settings import parse_topic
from retroscope.blockstore.store import Store
from retroscope.ingest.kafka.agents import Ingest, IngestError
from tests.support.cluster import ingesting, numbers
from tests.support.kafka import PASSWORD, USERNAME, make_certificate, topic_of
from tests.support.servers import wait_for

LOGIN = {"username": USERNAME, "password": PASSWORD}


def assert_arrives(url, store, settings):
    with ingesting(url, store, settings), retrolog.connect(url, "n1", kafka=settings) as node:
        node.log("count").set("n", 7)
        assert node.flush(30), node.stats()
    assert numbers(store) == {"n1": [7]}


def test_tls_with_a_client_certificate(kafka, store):
    settings = {"ca_file": kafka.certificate, "cert_file": kafka.certificate, "key_file": kafka.key}
    assert_arrives(kafka.url(protocol="SSL"), store, settings)


def test_a_login_without_tls(kafka, store):
    assert_arrives(kafka.url(protocol="SASL_PLAINTEXT"), store, {**LOGIN, "tls": "off"})


def test_scram_over_tls_from_the_environment(kafka, store, monkeypatch):
    with kafka.admin() as admin:
        admin.alter_user_scram_credentials(
            [UserScramCredentialUpsertion(USERNAME, ScramMechanism.SCRAM_SHA_512, PASSWORD)]
        )
    for name, value in {**LOGIN, "sasl_mechanism": "SCRAM-SHA-512", "ca_file": kafka.certificate}.items():
        monkeypatch.setenv(f"RETROLOG_KAFKA_{name.upper()}", str(value))
    assert_arrives(kafka.url(protocol="SASL_SSL"), store, None)


def test_a_wrong_password_and_an_untrusted_broker_are_reported(kafka, store, tmp_path):
    url = kafka.url(topic_of(kafka.create_topic()), "SASL_SSL")
    wrong_password = {**LOGIN, "password": "mistyped", "ca_file": kafka.certificate}
    wrong_authority = {**LOGIN, "ca_file": make_certificate(tmp_path)[0]}
    nodes = [retrolog.connect(url, "n1", kafka=settings) for settings in (wrong_password, wrong_authority)]
    for settings in wrong_password, wrong_authority:
        with pytest.raises(IngestError, match="TLS and SASL settings"):
            asyncio.run(Ingest(parse_topic(url, settings), Store.open(store, create=True)).run())
    for node in nodes:
        error = wait_for(lambda node=node: node.stats().last_error, "the client's error")
        assert f"cannot write to {url}" in error
        assert not node.close(0.1)


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [({}, "PLAINTEXT"), ({"tls": "on"}, "SSL"), (LOGIN, "SASL_SSL"), ({**LOGIN, "tls": "off"}, "SASL_PLAINTEXT")],
)
def test_a_password_is_encrypted_unless_tls_is_turned_off(settings, protocol):
    topic = parse_topic("kafka://a,[::1]:9093/shop", settings)
    assert topic.security["security_protocol"] == protocol
    assert str(topic) == "kafka://a:9092,[::1]:9093/shop"
    assert PASSWORD not in repr(topic)


def test_an_argument_outranks_the_environment(monkeypatch):
    monkeypatch.setenv("RETROLOG_KAFKA_COMPRESSION", "gzip")
    assert parse_topic("kafka://a/shop").compression == "gzip"
    assert parse_topic("kafka://a/shop", {"compression": "none"}).compression is None


@pytest.mark.parametrize(
    ("url", "settings", "message"),
    [
        ("kafka://127.0.0.1:1", {}, "ends in /TOPIC"),
        ("kafka://127.0.0.1:1/a/b", {}, "ends in /TOPIC"),
        ("kafka://127.0.0.1:1/..", {}, "ends in /TOPIC"),
        ("kafka://127.0.0.1:1/shop?password=secret", {}, "ends in /TOPIC"),
        ("kafka:///shop", {}, "HOST:PORT"),
        ("kafka://127.0.0.1:65536/shop", {}, "HOST:PORT"),
        ("kafka://ann:secret@127.0.0.1:1/shop", {}, "no login"),
        ("kafka://127.0.0.1:1/shop", {"pasword": "secret"}, "no Kafka setting 'pasword'"),
        ("kafka://127.0.0.1:1/shop", {"password": "secret"}, "both"),
        ("kafka://127.0.0.1:1/shop", {"tls": True}, "must be a string"),
        ("kafka://127.0.0.1:1/shop", {"compression": "rar"}, "one of zstd, gzip, none"),
        ("kafka://127.0.0.1:1/shop", {"tls": "off", "ca_file": "ca.pem"}, "needs TLS"),
        ("kafka://127.0.0.1:1/shop", {"key_file": "key.pem"}, "needs cert_file"),
        ("kafka://127.0.0.1:1/shop", {"ca_file": "missing.pem"}, "cannot load the TLS files missing.pem"),
    ],
)
def test_bad_settings_raise_in_connect(url, settings, message):
    with pytest.raises(ValueError, match=message) as raised:
        retrolog.connect(url, "n1", kafka=settings)
    assert "secret" not in str(raised.value)
