"""A partition's state in a compacted topic.

Labels are a function of the log, and a checkpoint is written only after the labels before it are
acknowledged. So any whole checkpoint is a safe place to resume, even one from a worker that had
already lost the partition. Each has keys of its own, so none can overwrite another.
"""

import logging
import secrets
from collections import defaultdict
from dataclasses import dataclass

import msgspec

from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import Kafka
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import check_version
from physiostream.stream.windowing.windower import State

log = logging.getLogger(__name__)

VERSION = 1
_PART_BYTES = 900_000


class Checkpoint(msgspec.Struct):
    offset: int
    """The first input record that the state does not include."""
    state: State
    replaces: list[bytes]


def encode_checkpoint(checkpoint: Checkpoint) -> bytearray:
    """One version byte, then MessagePack."""
    blob = bytearray([VERSION])
    msgspec.msgpack.Encoder().encode_into(checkpoint, blob, -1)
    return blob


def decode_checkpoint(blob: bytes) -> Checkpoint:
    check_version("checkpoint", blob[0], VERSION)
    return msgspec.msgpack.decode(memoryview(blob)[1:], type=Checkpoint)


@dataclass(frozen=True)
class Found:
    checkpoint: Checkpoint | None
    keys: list[bytes]
    """Its own keys and those of every leftover met on the way."""


class Store:
    """Every method blocks on the broker. Keys are `PARTITION/ID/PART/PARTS`."""

    def __init__(self, kafka: Kafka, timeout: float) -> None:
        self._kafka, self._writer = kafka, Writer(kafka, timeout=timeout)
        self._partitions: dict[str, int] = {}

    def write(self, name: str, partition: int, blob: bytearray) -> list[bytes]:
        """Queue a checkpoint's parts; return their keys."""
        topic, home = self._home(name, partition)
        starts, unique = range(0, len(blob), _PART_BYTES), secrets.token_hex(8)
        keys = [f"{partition}/{unique}/{n}/{len(starts)}".encode() for n in range(len(starts))]
        for key, start in zip(keys, starts, strict=True):
            self._writer.send(
                topic, key, bytes(memoryview(blob)[start : start + _PART_BYTES]), home
            )
        return keys

    def delete(self, name: str, partition: int, keys: list[bytes]) -> None:
        topic, home = self._home(name, partition)
        for key in keys:
            self._writer.send(topic, key, None, home)

    def flush(self) -> None:
        self._writer.flush()

    def load(self, reader: Reader, name: str, partition: int, committed: int | None) -> Found:
        """Search back from the log's end for a whole checkpoint that reaches the committed offset.

        Failing that, take the one that reaches furthest.
        """
        topic, home = self._home(name, partition)
        low, stop = reader.bounds(topic, home)
        parts: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        live: dict[bytes, bool] = {}
        best, step = None, 4
        while stop > low and (best is None or best.offset < (committed or 0)):
            start = max(low, stop - step)
            for message in reversed(list(reader.read(topic, home, start, stop))):
                key, value = message.key() or b"", message.value()
                if (
                    key.startswith(b"%d/" % partition)
                    and live.setdefault(key, bool(value))
                    and value
                ):
                    _, unique, number, count = key.split(b"/")
                    parts[unique][int(number)] = value
                    if len(parts[unique]) == int(count):
                        whole = parts.pop(unique)
                        found = decode_checkpoint(b"".join(whole[n] for n in range(len(whole))))
                        best = found if best is None or found.offset > best.offset else best
            stop, step = start, 2 * step
        replaced = {key for key in best.replaces if live.get(key, True)} if best else set()
        return Found(best, sorted(replaced | {key for key, held in live.items() if held}))

    def _home(self, name: str, partition: int) -> tuple[str, int]:
        topic = self._kafka.topic(f"{name}-state")
        if topic not in self._partitions:
            if not (count := self._writer.partitions(topic)):
                raise ConnectionError(f"the broker has no topic {topic}: restart the worker")
            self._partitions[topic] = count
        return topic, partition % self._partitions[topic]
