"""Where Kafka is and how to sign in: one set of settings for both client libraries."""

import logging
import os
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from physiostream.model.errors import UserError

CONNECT_SECONDS = 4.0
# A group takes a member that is silent for this long to be dead.
SESSION_SECONDS = 8
# A broker that is starting can answer without some topics. The clients would keep that for minutes.
METADATA_MS = 10_000
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")

# librdkafka logs every retry. Failures reach the user once, as exceptions.
QUIET = logging.getLogger("librdkafka")
QUIET.setLevel(logging.CRITICAL + 1)


@contextmanager
def broker_errors() -> Iterator[None]:
    """Raise librdkafka's failures as the `ConnectionError` that callers know."""
    try:
        yield
    except KafkaException as error:
        raise ConnectionError(f"Kafka: {error.args[0].str()}") from error


def _setting(name: str, default: str = "") -> Any:
    return field(default_factory=lambda: os.environ.get(f"PHYSIOSTREAM_{name}") or default)


def _tls_wanted() -> bool:
    value = os.environ.get("PHYSIOSTREAM_TLS", "").lower()
    if value not in ("", "0", "false", "no", "1", "true", "yes"):
        raise UserError("PHYSIOSTREAM_TLS must be 1 or 0")
    return value in ("1", "true", "yes")


def _password() -> str:
    if file := os.environ.get("PHYSIOSTREAM_SASL_PASSWORD_FILE"):
        return Path(file).read_text("utf-8-sig").rstrip("\r\n")
    return os.environ.get("PHYSIOSTREAM_SASL_PASSWORD", "")


@dataclass(frozen=True)
class Security:
    """TLS and SASL. Each field defaults to its `PHYSIOSTREAM_…` environment variable."""

    tls: bool = field(default_factory=_tls_wanted)
    ca: str = _setting("TLS_CA")
    cert: str = _setting("TLS_CERT")
    key: str = _setting("TLS_KEY")
    mechanism: str = _setting("SASL_MECHANISM")
    username: str = _setting("SASL_USERNAME")
    password: str = field(default_factory=_password, repr=False)

    def __post_init__(self) -> None:
        if (self.mechanism or self.username) and self.mechanism not in MECHANISMS:
            raise UserError(f"PHYSIOSTREAM_SASL_MECHANISM must be one of {', '.join(MECHANISMS)}")
        if self.mechanism and not (self.username and self.password):
            raise UserError(
                "SASL needs PHYSIOSTREAM_SASL_USERNAME, and PHYSIOSTREAM_SASL_PASSWORD "
                "or PHYSIOSTREAM_SASL_PASSWORD_FILE"
            )
        for file in filter(None, (self.ca, self.cert, self.key)):
            if not Path(file).is_file():
                raise UserError(f"the TLS file {file} does not exist")

    @property
    def encrypted(self) -> bool:
        """Naming a certificate is asking for TLS."""
        return self.tls or bool(self.ca or self.cert)

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.mechanism else "") + ("SSL" if self.encrypted else "PLAINTEXT")


NO_SECURITY = Security(False, "", "", "", "", "", "")


@dataclass(frozen=True)
class Kafka:
    """A cluster, and the prefix of this deployment's topics and consumer group in it."""

    broker: str = _setting("BROKER", "localhost:9092")
    prefix: str = _setting("TOPIC_PREFIX")
    security: Security = field(default_factory=Security)

    def __post_init__(self) -> None:
        addresses = [each.strip().rpartition("://") for each in self.broker.split(",")]
        protocol = self.security.protocol
        for scheme, _, _ in addresses:
            if scheme.upper() in _PROTOCOLS and scheme.upper() != protocol:
                raise UserError(
                    f"the broker's address says {scheme}, and the PHYSIOSTREAM_TLS and "
                    f"PHYSIOSTREAM_SASL settings say {protocol}: make them agree"
                )
        object.__setattr__(self, "broker", ",".join(address for _, _, address in addresses))
        plain = self.prefix.isascii() and all(c.isalnum() or c in "._-" for c in self.prefix)
        if not plain or len(self.prefix) > 200:
            raise UserError("a topic prefix has up to 200 ASCII letters, digits, '.', '_' or '-'")

    def topic(self, name: str) -> str:
        return self.prefix + name

    @property
    def group(self) -> str:
        return f"{self.prefix}physiostream"

    @property
    def feedback_group(self) -> str:
        return f"{self.group}-feedback"

    def config(self) -> dict[str, Any]:
        """Settings for any confluent-kafka client."""
        # A broker would make a missing topic with its own defaults, which can lose records or keep
        # them too long. The embedded one has no other way to make topics.
        return self._connection() | {"allow.auto.create.topics": self.embedded}

    @cached_property
    def embedded(self) -> bool:
        """Whether the broker is the embedded one. Unless `check` has run, this runs it."""
        return self.check()

    def _connection(self) -> dict[str, Any]:
        security = self.security
        optional = {
            "ssl.ca.location": security.ca,
            "ssl.certificate.location": security.cert,
            "ssl.key.location": security.key or security.cert,
            "sasl.mechanism": security.mechanism,
            "sasl.username": security.username,
            "sasl.password": security.password,
        }
        return {
            "bootstrap.servers": self.broker,
            "client.id": "physiostream",
            "security.protocol": security.protocol,
            "reconnect.backoff.max.ms": 1000,
            "topic.metadata.refresh.interval.ms": METADATA_MS,
            "metadata.max.age.ms": 900_000,
            "socket.nagle.disable": True,
            "enable.metrics.push": False,
            "logger": QUIET,
            **{name: value for name, value in optional.items() if value},
        }

    def aiokafka_config(self) -> dict[str, Any]:
        security, context = self.security, None
        if security.encrypted:
            context = ssl.create_default_context(cafile=security.ca or None)
            if security.cert:
                context.load_cert_chain(security.cert, security.key or None)
        return {
            "bootstrap_servers": self.broker,
            "client_id": "physiostream",
            "metadata_max_age_ms": METADATA_MS,
            "security_protocol": security.protocol,
            "ssl_context": context,
            "sasl_mechanism": security.mechanism or "PLAIN",
            "sasl_plain_username": security.username,
            "sasl_plain_password": security.password,
        }

    def check(self) -> bool:
        """Raise one clear line unless the broker answers. Return whether it is the embedded one."""
        errors: list[KafkaError] = []
        try:
            probe = Producer(self._connection() | {"error_cb": errors.append})
        except KafkaException as error:
            raise UserError(f"bad Kafka settings: {error.args[0].str()}") from None
        deadline = time.monotonic() + CONNECT_SECONDS
        refusals: list[KafkaError] = []
        while time.monotonic() < deadline and not refusals:
            try:
                cluster = str(probe.list_topics(timeout=0.5).cluster_id)
            except KafkaException:
                probe.poll(0)
            else:
                embedded = vars(self)["embedded"] = cluster.startswith("mockCluster")
                return embedded
            refusals = [e for e in errors if e.code() in (e._AUTHENTICATION, e._SSL)]
        if refusals:
            raise UserError(
                f"the broker at {self.broker} refused the connection: {refusals[0].str()}; "
                "check the PHYSIOSTREAM_TLS and PHYSIOSTREAM_SASL settings"
            )
        raise UserError(
            f"no Kafka broker answers at {self.broker}: start one with `physiostream broker` and "
            "give its address to --broker, or check the TLS and SASL settings"
        )
