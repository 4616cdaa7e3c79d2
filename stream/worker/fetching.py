"""Fetches that are bounded by their decoded size, and in which no partition starves the others."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords

_BYTES = 1_000_000
_RECORDS = 2000
# A backlog's turns are this many times as long while no partition is live, which is a third faster.
_LONG_TURN, _LIVE_SECONDS = 4, 20
# Compression hides a record's size until it is decoded, so they are decoded a few at a time.
_STEP = 64
_value_of = attrgetter("value")
# aiokafka would copy each parsed record into another object, which doubles the cost of reading it.
PartitionRecords._consumer_record = lambda _, __, record: record


def _size_of(records: list[ConsumerRecord]) -> int:
    return sum(map(len, filter(None, map(_value_of, records))))


@dataclass
class Fetched:
    generation: int
    records: dict[TopicPartition, list[ConsumerRecord]] = field(
        default_factory=lambda: defaultdict(list)
    )
    more: bool = False
    """Whether it is full, or a backlog waits behind it."""


class Fetcher:
    """Each fetch serves all partitions that are keeping up, and one of those with a backlog."""

    def __init__(self, consumer: AIOKafkaConsumer, generation: Callable[[], int]) -> None:
        self._consumer, self._generation = consumer, generation
        self._behind: dict[TopicPartition, int] = {}
        """Those with a backlog, in the order of their turns, and the records to take at once."""
        self._live_until = 0.0

    async def __call__(self, timeout: float) -> Fetched:
        fetched = Fetched(self._generation())
        await self._round(fetched)
        if not fetched.records and await self._take(fetched, [], 1, timeout):
            await self._round(fetched)
        fetched.more |= bool(self._behind)
        return fetched

    async def _round(self, fetched: Fetched) -> None:
        consumer, behind = self._consumer, self._behind
        if not behind:
            await self._fill(fetched, [], _STEP)
            return
        turns, assigned = list(behind), consumer.assignment()
        if others := [place for place in assigned if place not in behind]:
            await self._fill(fetched, others, _STEP)
        for place in turns:
            step = behind.pop(place)
            size = place in assigned and await self._fill(fetched, [place], step)
            if place in consumer.assignment() and self._has_more(place, fetched):
                behind.setdefault(place, step)
            if size:
                return

    def _has_more(self, place: TopicPartition, fetched: Fetched) -> bool:
        """Nothing at hand may mean that the broker is still sending it."""
        records = fetched.records.get(place)
        return not records or records[-1].offset + 1 < (self._consumer.highwater(place) or 0)

    async def _fill(self, fetched: Fetched, places: list[TopicPartition], step: int) -> int:
        sizes: dict[TopicPartition, int] = defaultdict(int)
        turns = _LONG_TURN if len(places) == 1 and time.monotonic() > self._live_until else 1
        for _ in range(turns * _RECORDS // _STEP):
            taken = await self._take(fetched, places, step, 0)
            for place, size in taken.items():
                sizes[place] += size
            if not taken or sum(sizes.values()) >= turns * _BYTES:
                break
        fetched.more |= bool(taken)
        for place, size in sizes.items():
            records = fetched.records.get(place)
            if records and (2 * size >= _BYTES or 2 * len(records) >= _RECORDS):
                self._behind[place] = min(_STEP, 1 + _BYTES * len(records) // (4 * size))
            elif not self._has_more(place, fetched):
                self._live_until = time.monotonic() + _LIVE_SECONDS
        return sum(sizes.values())

    async def _take(
        self, fetched: Fetched, places: list[TopicPartition], count: int, timeout: float
    ) -> dict[TopicPartition, int]:
        """Add up to `count` records; return the bytes that each partition gave."""
        got = await self._consumer.getmany(*places, timeout_ms=timeout * 1000, max_records=count)
        if fetched.generation != self._generation():
            # The partitions have been sought anew, so these records will come again.
            fetched.generation = self._generation()
            fetched.records.clear()
        sizes = {}
        for place, records in got.items():
            size = _size_of(records)
            while size > 2 * _BYTES and len(records) > 1:
                surplus = records.pop()
                size -= _size_of([surplus])
                self._consumer.seek(place, surplus.offset)
            fetched.records[place] += records
            sizes[place] = max(1, size)
        return sizes
