"""The last hour's embeddings, kept in Kafka so that a correction can find its window."""

import msgspec

from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import Reader, decoded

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
_decoder = msgspec.msgpack.Decoder(PastWindow)


class History:
    """One stream's part of the topic as it is now. No slab of it is read twice."""

    def __init__(self, reader: Reader, topic: str, partitions: int, stream: str) -> None:
        self._key = stream.encode()
        self._reader, self._place = reader, (topic, murmur2_partition(self._key, partitions))
        held = reader.held(*self._place)
        self._offsets = [held[at : at + _SLAB] for at in range(0, len(held), _SLAB)]
        self._slabs: dict[int, dict[tuple[str, str], dict[int, PastWindow]]] = {}

    def find(self, recording: str, task: str, window: int) -> PastWindow | None:
        """Bisect on the track's own window numbers; read everything only if that misses."""
        low, high, sighted = 0, len(self._offsets), False
        while low < high:
            # Until the track is sighted, walk back from the end, where a live one is.
            number = (low + high) // 2 if sighted else high - 1
            slab = self._slab(number).get((recording, task), {})
            if window in slab:
                return slab[window]
            if slab and not sighted and max(slab) < window:
                return None
            if (slab and min(slab) > window) or not (slab or sighted):
                high = number
            else:
                low = number + 1
            sighted = sighted or bool(slab)
        for number in range(len(self._offsets) if sighted else 0):
            if found := self._slab(number).get((recording, task), {}).get(window):
                return found
        return None

    def _slab(self, number: int) -> dict[tuple[str, str], dict[int, PastWindow]]:
        if number not in self._slabs:
            tracks: dict[tuple[str, str], dict[int, PastWindow]] = {}
            for message in self._reader.read(*self._place, self._offsets[number]):
                # A record from another release, or from no worker, is not of use.
                entry = decoded(message, _decoder) if message.key() == self._key else None
                if entry and entry.version == VERSION:
                    tracks.setdefault((entry.recording, entry.task), {})[entry.window] = entry
            self._slabs[number] = tracks
        return self._slabs[number]
