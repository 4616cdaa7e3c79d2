import asyncio

import pytest

from physiostream.stream.kafka.topics import SETTINGS, create_topics
from physiostream.stream.labelling.classifier import Classifier
from physiostream.stream.worker.checkpointer import Checkpointer
from physiostream.stream.worker.group import Group
from physiostream.stream.worker.settings import Settings
from physiostream.stream.worker.store import Store


@pytest.mark.kafka
def test_a_consumer_that_stopped_fetching_is_an_error_and_not_silence(kafka):
    async def scenario():
        group = Group(Settings(kafka), restore, fail=failures.append)
        await group.join(nothing)
        try:
            while not group.ready and not failures:
                assert (await group.fetch(0.01)).records == {}
            group.consumer._fetcher.error_future.cancel()
            await asyncio.sleep(0.1)
            with pytest.raises(ConnectionError, match="stopped fetching"):
                await group.fetch(0.01)
        finally:
            await group.consumer.stop()

    async def nothing():
        pass

    failures = []
    create_topics(kafka, SETTINGS, 1)
    store = Store(kafka, 30)
    restore = Checkpointer(Settings(kafka), Classifier([]), store).restore
    asyncio.run(scenario())
    assert not failures
