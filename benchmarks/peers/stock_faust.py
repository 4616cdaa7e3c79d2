"""A stock Faust agent. Its buffers are in memory, which is faster than a Table and not durable."""

import sys
import tempfile

import faust
from plain import Plain

broker, prefix, task = sys.argv[1:4]
plain = Plain(task)
app = faust.App(
    f"{prefix}faust",
    broker=f"kafka://{broker}",
    key_serializer="raw",
    value_serializer="raw",
    web_enabled=False,
    datadir=tempfile.mkdtemp(),
)
labels = app.topic(f"{prefix}labels")
states: dict[bytes, bytes] = {}


@app.agent(app.topic(prefix + plain.task.topic))
async def classify(chunks: faust.StreamT) -> None:
    async for key, value in chunks.items():
        states[key], made = plain.step(states.get(key), value)
        for label in made:
            await labels.send(key=key, value=label)


faust.Worker(app, loglevel="error", quiet=True).execute_from_commandline()
