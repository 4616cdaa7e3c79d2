"""The topics: created with the right settings, or checked."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, TopicCollection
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
_LATEST = _STATE | {"cleanup.policy": "compact,delete", "retention.ms": str(7 * _DAY)}
SETTINGS = {
    **{topic: _kept(_DAY) for topic in kinds()},
    "labels": _kept(7 * _DAY),
    "events": _kept(7 * _DAY),
    "rejected": _kept(7 * _DAY),
    "feedback": _kept(7 * _DAY),
    "history": _kept(_HOUR),
    "workers": _kept(_HOUR),
    "recordings": _LATEST,
    "seen": _LATEST,
    "tokens": _STATE,
    **{f"{topic}-state": _STATE for topic in kinds()},
}


# Serverless brokers refuse some settings. These are the beginnings of those to ask for, in turn.
_FALLBACKS = (("",), ("cleanup", "message", "retention"), ("cleanup", "message"), ("cleanup",))


@broker_errors()
def create_topics(kafka: Kafka, names: Iterable[str], partitions: int = PARTITIONS) -> None:
    """Create those of the named topics that are missing, and wait until they can be used."""
    admin = AdminClient(kafka.config())
    wanted = {kafka.topic(name): SETTINGS[name] for name in names}
    deadline = time.monotonic() + _TIMEOUT
    missing = _unusable(admin, wanted)
    untried, refusals = missing, {}
    for kept in _FALLBACKS:
        if untried:
            configs = {
                t: {k: v for k, v in wanted[t].items() if k.startswith(kept)} for t in untried
            }
            refusals, before = _create(admin, configs, partitions), refusals
            for topic in before.keys() - refusals.keys():
                log.warning(
                    "The broker refused some settings of %s (%s), so it keeps records as long as "
                    "the broker's defaults say, but for: %s",
                    *(topic, before[topic], ", ".join(map("=".join, configs[topic].items()))),
                )
            untried = list(refusals)
    if untried:
        raise UserError(
            f"topic {untried[0]} is missing and cannot be created: {refusals[untried[0]]} "
            "Create it as docs/operations.md shows"
        )
    while missing and (missing := _unusable(admin, missing)):
        if time.monotonic() > deadline:
            raise UserError(f"topic {missing[0]} has no leader: check the cluster's health")
        time.sleep(0.05)


def check_topics(kafka: Kafka) -> None:
    """Refuse settings under which data would be lost."""
    for name, actual in _described(kafka):
        topic = kafka.topic(name)
        policy = SETTINGS[name]["cleanup.policy"]
        if actual["cleanup.policy"] != policy and name not in ("workers", "recordings", "seen"):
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


def topic_ids(admin: AdminClient, topics: list[str]) -> dict[str, str]:
    """Return the id of each topic for which the broker gives one."""
    ids = {}
    for topic, described in admin.describe_topics(
        TopicCollection(topics), request_timeout=5
    ).items():
        with suppress(KafkaException):
            if (found := described.result().topic_id).get_least_significant_bits():
                ids[topic] = str(found)
    return ids


def retention_seconds(kafka: Kafka) -> dict[str, float]:
    """Return how long each topic keeps a record at most, of those that say so."""
    kept = {}
    for name, actual in _described(kafka):
        if "delete" in actual["cleanup.policy"] and int(actual["retention.ms"]) >= 0:
            kept[name] = (int(actual["retention.ms"]) + int(actual.get("segment.ms", 0))) / 1000
    return kept


def _described(kafka: Kafka) -> Iterator[tuple[str, dict[str, str]]]:
    admin = AdminClient(kafka.config())
    resources = {ConfigResource("topic", kafka.topic(name)): name for name in SETTINGS}
    for resource, described in admin.describe_configs(list(resources)).items():
        try:
            entries = described.result(_TIMEOUT)
        except KafkaException as error:
            log.warning("The settings of %s are unknown: %s", resource.name, error.args[0].str())
        else:
            yield resources[resource], {key: entry.value for key, entry in entries.items()}


def _create(admin: AdminClient, configs: dict[str, dict[str, str]], count: int) -> dict[str, str]:
    """Return the broker's reason for each topic that it would not create."""
    new, refusals = [NewTopic(topic, count, config=each) for topic, each in configs.items()], {}
    for topic, created in admin.create_topics(new, request_timeout=_TIMEOUT).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                refusals[topic] = error.args[0].str()
    return refusals


def _unusable(admin: AdminClient, topics: Iterable[str]) -> list[str]:
    known = admin.list_topics(timeout=_TIMEOUT).topics
    return [
        topic
        for topic in topics
        if topic not in known or any(p.leader < 0 for p in known[topic].partitions.values())
    ]
