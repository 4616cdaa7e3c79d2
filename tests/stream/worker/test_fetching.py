import asyncio

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from physiostream.stream.kafka.topics import SETTINGS, create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.worker.fetching import Fetcher


@pytest.mark.kafka
@pytest.mark.parametrize(("count", "size"), [(250, 10), (8, 20_000)])
def test_a_fetch_that_many_small_partitions_fill_says_that_more_waits(kafka, count, size):
    """Otherwise the worker would rest between full batches, and fall behind with CPU to spare."""

    async def scenario():
        async with AIOKafkaConsumer(
            **kafka.aiokafka_config(), auto_offset_reset="earliest"
        ) as consumer:
            consumer.assign(places)
            await asyncio.gather(*map(consumer.position, places))
            fetch, got = Fetcher(consumer, lambda: 0), []
            while len(consumer._fetcher._records) < len(places):
                await asyncio.sleep(0.01)
            for _ in range(2):
                fetched = await fetch(5)
                got.append((sum(map(len, fetched.records.values())), fetched.more))
            return got

    create_topics(kafka, SETTINGS, 12)
    writer, places = Writer(kafka), [TopicPartition(kafka.topic("eeg"), n) for n in range(12)]
    for topic, partition in places * count:
        writer.send(topic, b"key", bytes(size), partition)
    writer.flush()
    (first, more), (rest, yet_more) = asyncio.run(asyncio.wait_for(scenario(), 30))
    assert (first + rest, more, yet_more) == (12 * count, True, False)
