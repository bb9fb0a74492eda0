"""A `kafka://` URL, and the settings for reaching its brokers. The client and ingest read them alike."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from retrolog.redaction import redact

_SERVER = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")
_TOPIC = re.compile(r"(?!\.\.?\Z)[A-Za-z0-9._-]{1,249}")
_DEFAULT_PORT = 9092
_CHOICES = {
    "compression": ("zstd", "gzip", "none"),
    "tls": ("on", "off"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
}
_TLS_FILES = ("ca_file", "cert_file", "key_file")
_NAMES = (*_CHOICES, *_TLS_FILES, "username", "password")


@dataclass(frozen=True)
class KafkaTopic:
    servers: tuple[str, ...]
    name: str
    compression: str | None
    security: Mapping[str, Any] = field(repr=False)  # keyword arguments, which kafka-python and aiokafka name alike

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.name}"


def parse_topic(url: str, settings: Mapping[str, str | os.PathLike[str]] | None = None) -> KafkaTopic:
    """Raises ValueError, which never quotes a password. A setting that is not given is read from the environment."""
    scheme, _, rest = url.partition("://")
    hosts, _, name = rest.partition("/")
    found = [_SERVER.fullmatch(host) for host in hosts.split(",")]
    servers = [(match[1], int(match[2] or _DEFAULT_PORT)) for match in found if match]
    if scheme != "kafka" or len(servers) < len(found) or not all(0 < port < 1 << 16 for _, port in servers):
        raise ValueError("a Kafka URL is kafka://HOST:PORT/TOPIC, with commas between brokers and no login")
    if not _TOPIC.fullmatch(name):
        raise ValueError("a Kafka URL ends in /TOPIC: up to 249 letters, digits, dots, dashes and underscores")
    chosen = _with_environment(settings or {})
    compression = chosen.get("compression", "zstd")
    addresses = tuple(f"{host}:{port}" for host, port in servers)
    return KafkaTopic(addresses, name, None if compression == "none" else compression, _security(chosen))


def _with_environment(settings: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    for name, value in settings.items():
        if name not in _NAMES:
            raise ValueError(f"there is no Kafka setting {redact(str(name))!r}, only {', '.join(_NAMES)}")
        if not isinstance(value, str | os.PathLike):
            raise ValueError(f"the Kafka setting {name} must be a string")
    chosen = {name: os.fspath(settings.get(name, os.getenv(f"RETROLOG_KAFKA_{name.upper()}", ""))) for name in _NAMES}
    for name, choices in _CHOICES.items():
        if chosen[name] not in ("", *choices):
            given = redact(chosen[name])
            raise ValueError(f"the Kafka setting {name} must be one of {', '.join(choices)}, not {given!r}")
    return {name: value for name, value in chosen.items() if value}


def _security(chosen: Mapping[str, str]) -> dict[str, Any]:
    login = chosen.keys() & {"username", "password", "sasl_mechanism"}
    files = chosen.keys() & _TLS_FILES
    if login and not login >= {"username", "password"}:
        raise ValueError("a Kafka login needs both the settings username and password")
    if files and chosen.get("tls") == "off":
        raise ValueError(f"the Kafka setting {min(files)} needs TLS, but tls is off")
    if "key_file" in files and "cert_file" not in files:
        raise ValueError("the Kafka setting key_file needs cert_file")
    # A password travels in the clear only when that is asked for.
    tls = chosen.get("tls", "on" if login or files else "off") == "on"
    security: dict[str, Any] = {"security_protocol": ("SASL_" if login else "") + ("SSL" if tls else "PLAINTEXT")}
    if tls:
        security["ssl_context"] = _tls_context(chosen)
    if login:
        security["sasl_mechanism"] = chosen.get("sasl_mechanism", "PLAIN")
        security["sasl_plain_username"], security["sasl_plain_password"] = chosen["username"], chosen["password"]
    return security


def _tls_context(chosen: Mapping[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=chosen.get("ca_file"))
        if "cert_file" in chosen:
            # Given no password, OpenSSL would ask the host's terminal for that of an encrypted key.
            context.load_cert_chain(chosen["cert_file"], chosen.get("key_file"), password="")
    except OSError as error:
        files = ", ".join(redact(chosen[name]) for name in _TLS_FILES if name in chosen)
        raise ValueError(f"cannot load the TLS files {files}: {error}") from error
    return context
