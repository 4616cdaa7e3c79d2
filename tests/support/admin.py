"""Changing a topic's settings on a test's own Apache Kafka."""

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
