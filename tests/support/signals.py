"""Simulated signals, and ways to send them through the core."""

from functools import cache

import numpy as np
from scipy import signal as dsp

from physiostream.model.engine import Engine
from physiostream.model.manifest import load_task
from physiostream.replay.simulator import simulate
from physiostream.stream.core import Core
from physiostream.stream.messages.chunk import Chunk
from physiostream.stream.windowing.windower import Windower
from physiostream.stream.worker.checkpoint import Checkpoint, decode_checkpoint, encode_checkpoint

TASKS = ("sleep", "seizure", "seizure-intracranial", "activity", "activity-imu")


@cache
def engine(task):
    return Engine(task, "cpu")


def rate_of(task):
    return max(engine(task).task.rate, engine(task).task.min_rate)


@cache
def simulated(task, seconds, seed=0, rate=None):
    """(channels, n) float32 in the task's units, at its rate unless another is given."""
    spec, rate = load_task(task), rate or rate_of(task)
    recording = simulate(spec, seed=seed).between(0, seconds)
    samples = np.hstack([chunk.samples for chunk in recording.chunks(spec)])
    if rate != recording.rate:
        count = round(samples.shape[1] * rate / recording.rate)
        samples = dsp.resample(samples, count, axis=1).astype(np.float32)
    samples.flags.writeable = False
    return samples


def chunk(task, samples, index=0, **fields):
    spec = engine(task).task
    usual = {"rate": rate_of(task), "unit": spec.units, "channels": spec.channels, "tasks": [task]}
    if spec.every_channel:
        usual |= {"unit": "uV", "channels": [f"E{n + 1}" for n in range(len(samples))]}
    return Chunk.of(samples, index=index, **(usual | fields))


def chunks(task, samples, size, *, start=0, time=None, **fields):
    """`samples` in pieces of `size`, the first at index `start`."""
    rate = fields.get("rate", rate_of(task))
    return [
        chunk(
            task,
            samples[:, at : at + size],
            start + at,
            time=None if time is None else time + at / rate,
            **fields,
        )
        for at in range(0, samples.shape[1], size)
    ]


def label(task, pieces, stream="offline"):
    return list(Core([engine(task)]).run(pieces, stream))


def agree(one, other):
    """Whether two records are the same, as far as the guarantees go."""
    same = (
        "window",
        "windows",
        "start",
        "end",
        "status",
        "label",
        "coverage",
        "revision",
        "dropped",
    )
    mine, theirs = one.probabilities or {}, other.probabilities or {}
    return all(getattr(one, name) == getattr(other, name) for name in same) and all(
        abs(share - theirs[name]) <= 1e-4 for name, share in mine.items()
    )


def assert_same(got, expected):
    assert [record.window for record in got] == [record.window for record in expected]
    for one, other in zip(got, expected, strict=True):
        assert agree(one, other), (one, other)


def saved(core):
    return encode_checkpoint(Checkpoint(0, core.windower.state(), core.labelling, []))


def resume(core, blob, tasks=None):
    """Give the core the state of a checkpoint, as a restarted worker would have it."""
    checkpoint, tasks = decode_checkpoint(blob), tasks or core.classifier.tasks
    core.windower = Windower(tasks, tasks[0].name, state=checkpoint.windowing)
    core.labelling = checkpoint.labelling
    return checkpoint
