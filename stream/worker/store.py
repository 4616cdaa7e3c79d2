"""Checkpoints in a compacted topic.

Labels are a function of the log, and a checkpoint is written only after the labels before it are
acknowledged. So any whole checkpoint is a safe place to resume, even one from a worker that had
already lost the partition. Each has keys of its own, so none can overwrite another.
"""

import secrets
from collections import defaultdict
from typing import TypeAlias

from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.worker.checkpoint import Checkpoint, decode_checkpoint

Found: TypeAlias = tuple[Checkpoint | None, list[bytes]]

_PART_BYTES = 900_000


class Store:
    """Every method blocks on the broker. Keys are `PARTITION/ID/PART/PARTS`."""

    def __init__(self, kafka: Kafka, timeout: float) -> None:
        self._kafka, self._writer = kafka, Writer(kafka, timeout=timeout)
        self._partitions: dict[str, int] = {}

    def write(self, name: str, partition: int, blob: bytearray) -> list[bytes]:
        """Queue a checkpoint's parts; return their keys."""
        topic, number = self._place(name, partition)
        starts, unique = range(0, len(blob), _PART_BYTES), secrets.token_hex(8)
        keys = [f"{partition}/{unique}/{n}/{len(starts)}".encode() for n in range(len(starts))]
        for key, start in zip(keys, starts, strict=True):
            self._writer.send(
                topic, key, bytes(memoryview(blob)[start : start + _PART_BYTES]), number
            )
        return keys

    def delete(self, name: str, partition: int, keys: list[bytes]) -> None:
        topic, number = self._place(name, partition)
        for key in keys:
            self._writer.send(topic, key, None, number)

    def report(self, states: list[tuple[bytes, bytes | None]]) -> None:
        for key, value in states:
            self._writer.send(self._kafka.topic("recordings"), key, value)

    def flush(self) -> None:
        self._writer.flush()

    def load(self, reader: Reader, name: str, partition: int, committed: int | None) -> Found:
        """Search back from the log's end for a whole checkpoint that reaches the committed offset.

        Failing that, take the one that reaches furthest. Also return its keys, and those of every
        leftover that was met on the way.
        """
        topic, own = self._place(name, partition)
        found = self._search(reader, (topic, own), partition, committed)
        # When the state topic has grown, it may lie where it belonged before.
        for number in {partition % count for count in range(1, self.partitions(topic))} - {own}:
            if _reach(found) < (committed or 0):
                found = max(
                    found, self._search(reader, (topic, number), partition, committed), key=_reach
                )
        return found

    def partitions(self, topic: str) -> int:
        if topic not in self._partitions:
            if not (count := self._writer.partitions(topic)):
                raise ConnectionError(f"the broker has no topic {topic}: restart the worker")
            self._partitions[topic] = count
        return self._partitions[topic]

    def _search(
        self, reader: Reader, place: tuple[str, int], partition: int, committed: int | None
    ) -> Found:
        offsets = reader.held(*place)
        low, stop = offsets.start, offsets.stop
        parts: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        live: dict[bytes, bool] = {}
        best, step = None, 4
        while stop > low and (best is None or best.offset < (committed or 0)):
            start = max(low, stop - step)
            for message in reversed(list(reader.read(*place, range(start, stop)))):
                key, value = message.key() or b"", message.value()
                if (
                    key.startswith(b"%d/" % partition)
                    and live.setdefault(key, bool(value))
                    and value
                ):
                    _, unique, part, count = key.split(b"/")
                    parts[unique][int(part)] = value
                    if len(parts[unique]) == int(count):
                        whole = parts.pop(unique)
                        found = decode_checkpoint(b"".join(whole[n] for n in range(len(whole))))
                        best = found if best is None or found.offset > best.offset else best
            stop, step = start, 2 * step
        replaced = {key for key in best.replaces if live.get(key, True)} if best else set()
        return best, sorted(replaced | {key for key, held in live.items() if held})

    def _place(self, name: str, partition: int) -> tuple[str, int]:
        topic = self._kafka.topic(f"{name}-state")
        return topic, partition % self.partitions(topic)


def _reach(found: Found) -> int:
    return found[0].offset if found[0] else -1
