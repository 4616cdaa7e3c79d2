"""Changing topics and ACLs on a test's own Apache Kafka."""

import re
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
)

from physiostream.stream.kafka.topics import SETTINGS, create_topics
from support.apache import USERNAME
from support.processes import wait_until


def set_topic(kafka, name, settings):
    admin, topic = AdminClient(kafka.config()), kafka.topic(name)
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        for key, value in settings.items()
    ]
    change = ConfigResource("topic", topic, incremental_configs=entries)
    admin.incremental_alter_configs([change])[change].result()

    def applied():
        (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return all(described.result()[key].value == value for key, value in settings.items())

    wait_until(applied)


def delete_before(kafka, name, partition, offset):
    """Drop a partition's oldest records, as retention does."""
    admin, place = AdminClient(kafka.config()), TopicPartition(kafka.topic(name), partition, offset)
    for deleted in admin.delete_records([place]).values():
        deleted.result()


def recreate(kafka, name, partitions):
    admin, topic = AdminClient(kafka.config()), kafka.topic(name)
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in admin.list_topics().topics)
    create_topics(kafka, [name], partitions)


def add_partitions(kafka, name, total):
    admin, topic = AdminClient(kafka.config()), kafka.topic(name)
    admin.create_partitions([NewPartitions(topic, total)])[topic].result()
    wait_until(lambda: len(admin.list_topics().topics[topic].partitions) == total)


@contextmanager
def allow(admin, kafka, role):
    """Give the secure listeners' user what the manual's table lists for a role, and no more."""
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    cells = re.search(rf"^\| {role}\b[^|]*\|(.*)\|$", manual, re.MULTILINE)[1].split("|")
    rights = [
        ("topic", "read"),
        ("topic", "write"),
        ("topic", "describe_configs"),
        ("group", "read"),
    ]
    rules = [
        (kind, kafka.prefix + name, "literal", f"User:{USERNAME}", "*", right, "allow")
        for (kind, right), cell in zip(rights, cells, strict=True)
        for name in (SETTINGS if cell.strip() == "all" else re.findall("`(.*?)`", cell))
    ]
    for made in admin.create_acls([AclBinding(*rule) for rule in rules]).values():
        made.result()
    everything = AclBindingFilter("any", None, "any", None, None, "any", "any")
    wait_until(lambda: len(admin.describe_acls(everything).result()) == len(rules))
    yield
    admin.delete_acls([everything])[everything].result()
