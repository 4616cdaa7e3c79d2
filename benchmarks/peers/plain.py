"""What a user of another framework would write: a buffer a stream, and the same model.

It shares the product's decoder, signal checks and engine. It handles no gaps, repeats or restarts.
"""

import numpy as np
import orjson

from physiostream.model.engine import Engine
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.windowing.grid import Grid


class Plain:
    def __init__(self, task: str) -> None:
        self.engine = Engine(task, "cpu")
        self.task = self.engine.task
        self.grid = Grid.of(self.task, self.task.rate, len(self.task.channels))
        self.fresh = bytes(4 * self.engine.context_size)

    def step(self, state: bytes | None, value: bytes) -> tuple[bytes, list[bytes]]:
        """The state is the context, then the samples. Return the new one, and any labels."""
        chunk = decode_chunk(value)
        state = (state or self.fresh) + chunk.data
        at, size = len(self.fresh), self.grid.sampling.length * self.grid.width
        labels = []
        while len(state) - at >= size:
            prepared = prepare(self.task, self.grid.sampling, [state[at : at + size]])
            context = np.frombuffer(bytearray(state[:at]), np.float32).reshape(1, at // 4)
            result = self.engine.predict(prepared.samples, np.zeros(1, np.int64), context)
            shares = dict(zip(self.task.classes, result.probabilities[0].tolist(), strict=True))
            label = {"status": prepared.statuses[0], "label": max(shares, key=shares.get)}
            labels.append(orjson.dumps(label | {"probabilities": shares, "time": chunk.time}))
            state = result.context.tobytes() + state[at + self.task.hop * self.grid.width :]
        return state, labels
