"""A bare confluent-kafka loop. It keeps no state safe, and commits nothing."""

import sys

from confluent_kafka import Consumer, Producer
from plain import Plain

broker, prefix, task = sys.argv[1:4]
plain, buffers = Plain(task), {}
producer = Producer({"bootstrap.servers": broker, "linger.ms": 5})
consumer = Consumer(
    {
        "bootstrap.servers": broker,
        "group.id": f"{prefix}floor",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 10,
    }
)
consumer.subscribe([prefix + plain.task.topic])
while True:
    for message in consumer.consume(500, 0.1):
        key = message.key()
        buffers[key] = plain.cut(key, buffers.get(key), message.value())
    for key, label in plain.labels():
        producer.produce(f"{prefix}labels", label, key)
    producer.poll(0)
