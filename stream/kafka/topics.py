"""The topics: created with the right settings, or checked."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from physiostream.model.errors import UserError
from physiostream.stream.kafka.settings import Kafka, broker_errors
from physiostream.stream.signals.kinds import kinds

log = logging.getLogger(__name__)

PARTITIONS = 12
_TIMEOUT = 15.0
_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000


def _kept(milliseconds: int) -> dict[str, str]:
    return {
        "cleanup.policy": "delete",
        "retention.ms": str(milliseconds),
        "segment.ms": str(milliseconds // 12),
        "message.timestamp.type": "LogAppendTime",
    }


_STATE = {
    "cleanup.policy": "compact",
    "segment.ms": str(10 * _MINUTE),
    "segment.bytes": str(128 << 20),
    "min.compaction.lag.ms": str(_MINUTE),
    "max.compaction.lag.ms": str(_HOUR),
}
SETTINGS = {
    **{topic: _kept(_DAY) for topic in kinds()},
    "labels": _kept(7 * _DAY),
    "events": _kept(7 * _DAY),
    "rejected": _kept(7 * _DAY),
    "feedback": _kept(7 * _DAY),
    "history": _kept(_HOUR),
    **{f"{topic}-state": _STATE for topic in kinds()},
}


@broker_errors()
def create_topics(kafka: Kafka, names: Iterable[str], partitions: int = PARTITIONS) -> None:
    """Create those of the named topics that are missing, and wait until they can be used."""
    admin = AdminClient(kafka.config())
    wanted = {kafka.topic(name): SETTINGS[name] for name in names}
    deadline = time.monotonic() + _TIMEOUT
    missing = _unusable(admin, wanted)
    if missing:
        new = [NewTopic(topic, partitions, config=wanted[topic]) for topic in missing]
        for topic, created in admin.create_topics(new, request_timeout=_TIMEOUT).items():
            try:
                created.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise UserError(
                        f"topic {topic} is missing and cannot be created: {error.args[0].str()} "
                        "Create it as docs/operations.md shows"
                    ) from None
    while missing and (missing := _unusable(admin, missing)):
        if time.monotonic() > deadline:
            raise UserError(f"topic {missing[0]} has no leader: check the cluster's health")
        time.sleep(0.05)


def check_topics(kafka: Kafka) -> None:
    """Refuse settings under which data would be lost."""
    admin = AdminClient(kafka.config())
    resources = {ConfigResource("topic", kafka.topic(name)): name for name in SETTINGS}
    for resource, described in admin.describe_configs(list(resources)).items():
        name, topic = resources[resource], resource.name
        try:
            actual = {key: entry.value for key, entry in described.result(_TIMEOUT).items()}
        except KafkaException as error:
            log.warning("The settings of %s are unchecked: %s", topic, error.args[0].str())
            continue
        policy = SETTINGS[name]["cleanup.policy"]
        if actual["cleanup.policy"] != policy:
            raise UserError(
                f"topic {topic} has cleanup.policy={actual['cleanup.policy']}, which would lose "
                f"records that are still needed: set cleanup.policy={policy}"
            )
        if name in kinds() and actual["message.timestamp.type"] != "LogAppendTime":
            log.warning(
                "Topic %s has no append times, so idle recordings close by this worker's clock: "
                "set message.timestamp.type=LogAppendTime",
                topic,
            )


def _unusable(admin: AdminClient, topics: Iterable[str]) -> list[str]:
    known = admin.list_topics(timeout=_TIMEOUT).topics
    return [
        topic
        for topic in topics
        if topic not in known or any(p.leader < 0 for p in known[topic].partitions.values())
    ]
