"""Changing a topic's settings on a test's own Apache Kafka."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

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
