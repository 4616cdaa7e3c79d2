"""The last hour's embeddings, kept in Kafka so that a correction can find its window."""

from collections.abc import Iterator

import msgspec

from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import Reader

VERSION = 1
_SLAB = 4096


class PastWindow(msgspec.Struct, array_like=True, gc=False):
    version: int
    recording: str
    task: str
    window: int
    model: str
    partition: int
    """Where the stream's chunks arrive, which depends on the sender's hash of the key."""
    signature: bytes


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(PastWindow).decode


class History:
    def __init__(self, reader: Reader, topic: str, partitions: int) -> None:
        self._reader, self._topic, self._partitions = reader, topic, partitions

    def find(self, stream: str, recording: str, task: str, window: int) -> PastWindow | None:
        """Bisect on the track's own window numbers; read everything only if that misses."""
        key = stream.encode()
        partition = murmur2_partition(key, self._partitions)
        held = self._reader.held(self._topic, partition)
        first, last = held.start, held.stop

        def entries(start: int, stop: int) -> Iterator[PastWindow]:
            for message in self._reader.read(self._topic, partition, range(start, stop)):
                if message.key() == key:
                    entry = _decode(message.value() or b"")
                    if (entry.version, entry.recording, entry.task) == (VERSION, recording, task):
                        yield entry

        low, high, sighted = first, last, False
        while low < high:
            # Until the track is sighted, walk back from the end, where a live one is.
            start = max(low, (low + high - _SLAB) // 2 if sighted else high - _SLAB)
            stop = min(high, start + _SLAB)
            slab = {entry.window: entry for entry in entries(start, stop)}
            if window in slab:
                return slab[window]
            if slab and not sighted and max(slab) < window:
                return None
            if (slab and min(slab) > window) or not (slab or sighted):
                high = start
            else:
                low = stop
            sighted = sighted or bool(slab)
        everything = entries(first, last) if sighted else ()
        return next((entry for entry in everything if entry.window == window), None)
