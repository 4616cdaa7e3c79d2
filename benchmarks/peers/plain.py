"""What a skilled user of another framework would write: a buffer a stream, and batched inference.

It shares the product's decoder, signal checks, resampling and engine. It handles no gaps, repeats
or restarts, and keeps the models' context in memory alone.
"""

from functools import cache

import numpy as np
import orjson

from physiostream.model.engine import Engine
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.signals.overlap import Overlap, Place
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.signals.resample import Sampling

BATCH = 256


class Plain:
    def __init__(self, task: str) -> None:
        self.engine = Engine(task, "cpu")
        self.task = self.engine.task
        self.contexts: dict[bytes, bytes] = {}
        self.places: dict[bytes, Place] = {}
        self.waiting: list[tuple[bytes, float | None, bytes]] = []
        self.sizes = cache(self._sizes)

    def cut(self, key: bytes, held: bytearray | None, value: bytes) -> bytearray:
        """Add a chunk to a stream's samples, queue its whole windows, and return what is left."""
        chunk = decode_chunk(value)
        size, hop, margin = self.sizes(chunk.layout)
        if held is None:
            held = bytearray(margin)
        held += chunk.data
        while len(held) >= size:
            self.waiting.append((key, chunk.time, bytes(held[:size])))
            del held[:hop]
        return held

    def labels(self) -> list[tuple[bytes, bytes]]:
        """Return each queued window's key and label, once there is a whole batch of them."""
        if len(self.waiting) < BATCH:
            return []
        (keys, times, raw), self.waiting = zip(*self.waiting, strict=True), []
        places = map(self._place, keys)
        prepared, rows = prepare(self.task, self.sampling, raw, places), {}
        tracks = np.array([rows.setdefault(key, len(rows)) for key in keys])
        fresh = bytes(4 * self.engine.context_size)
        before = bytearray().join(self.contexts.get(key, fresh) for key in rows)
        context = np.frombuffer(before, np.float32).reshape(len(rows), -1)
        result = self.engine.predict(prepared.samples, tracks, context)
        self.contexts.update(zip(rows, map(bytes, result.context), strict=True))
        labels, classes = [], self.task.classes
        for key, time, status, row in zip(
            keys, times, prepared.statuses, result.probabilities.tolist(), strict=True
        ):
            shares = dict(zip(classes, row, strict=True))
            label = {"status": status, "label": max(shares, key=shares.get), "time": time}
            labels.append((key, orjson.dumps(label | {"probabilities": shares})))
        return labels

    def _place(self, key: bytes) -> Place:
        overlap, stop = self.places.get(key) or (Overlap(), 0)
        self.places[key] = place = overlap, stop + round(self.task.hop_seconds * self.sampling.rate)
        return place

    def _sizes(self, layout) -> tuple[int, int, int]:
        """A window, a hop and the resampler's margin, in bytes. All streams have one layout."""
        self.sampling = sampling = Sampling.of(self.task, layout.rate, len(layout.channels))
        width, hop = 4 * sampling.channels, round(self.task.hop_seconds * layout.rate)
        return (sampling.length + sampling.margin) * width, hop * width, sampling.margin * width
