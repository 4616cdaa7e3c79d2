"""What overlapping windows have in common is resampled once, and that changes no bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostream.stream.core import Core
from physiostream.stream.signals.prepare import prepare
from physiostream.stream.signals.resample import Resampler
from support.signals import assert_same, chunks, engine, label, simulated

SECONDS = {"seizure": 24, "sleep-fast": 110}
FEEDS = [("seizure", 256), ("seizure", 500), ("seizure", 2048)]
FEEDS += [("sleep-fast", rate) for rate in (128, 256, 500)]


def feed(task, rate, seed=0):
    return simulated(task.removesuffix("-fast"), SECONDS[task], seed, round(rate)).copy()


def spoil(samples, rate, rng):
    """Give some channels hum, a new offset or a dropout, each for a while."""
    for _ in range(rng.integers(4)):
        row, start = rng.integers(len(samples)), rng.integers(samples.shape[1])
        part = samples[row, start : start + round(rng.choice([0.02, 3]) * rate)]
        hum = 80 * np.sin(2 * np.pi * 60 * np.arange(len(part)) / rate)
        part += [hum, 5000, np.nan][rng.integers(3)]
    # The mean drifts across a step of the coarse offset.
    return samples + np.linspace(400, 600, samples.shape[1], dtype=np.float32)


@settings(max_examples=40)
@given(st.sampled_from([*FEEDS, ("seizure", 256.4), ("sleep-fast", 255.7)]), st.integers(0, 2**16))
def test_the_model_reads_the_same_bits_whatever_was_taken_over(case, seed):
    (task, rate), rng = case, np.random.default_rng(seed)
    core, jobs = Core([engine(task)]), []
    feeds = [spoil(feed(task, rate, each), rate, rng) for each in (0, 1)]
    size = round(rng.uniform(0.5, 8) * rate)
    for pair in zip(*(chunks(task, each, size, rate=rate) for each in feeds), strict=True):
        for stream, piece in zip("ab", pair, strict=True):
            jobs += core.cut(piece, stream)
    jobs = [job for job in jobs if job.window.raw and rng.random() > 0.05]
    grid, size = jobs[0].window.grid, rng.integers(1, 30)
    batches = (core.classifier.begin(jobs[at : at + size]) for at in range(0, len(jobs), size))
    shared = [prepared.samples for batch in batches for _, prepared in batch.groups]
    alone = prepare(grid.task, grid.sampling, [job.window.raw for job in jobs])
    assert np.array_equal(np.concatenate(shared), alone.samples)


@pytest.mark.parametrize(("task", "rate"), FEEDS)
def test_a_live_stream_is_resampled_little_more_than_once(monkeypatch, task, rate):
    core, counts, resample = Core([engine(task)]), [], Resampler.__call__

    def counted(*arguments):
        results = resample(*arguments)
        counts.append(results.size)
        return results

    monkeypatch.setattr(Resampler, "__call__", counted)
    samples, spec = feed(task, rate) + np.float32(90_000), engine(task).task
    labels = [one for piece in chunks(task, samples, rate, rate=rate) for one in core.push(piece)]
    # The first window has no margin, so the second cannot trust it.
    assert sum(counts) <= len(samples) * (2 * spec.window + 1.25 * spec.hop * len(labels))


def test_an_interrupted_batch_spoils_no_later_window(monkeypatch):
    core = Core([engine("seizure")])
    pieces = chunks("seizure", feed("seizure", 256), 2048, rate=256)
    first, lost, last = (core.cut(piece) for piece in pieces)
    core.classifier.begin(first)
    with monkeypatch.context() as patched, pytest.raises(TypeError):
        patched.setattr(Resampler, "__call__", None)
        core.classifier.begin(lost)
    ((_, shared),), grid = core.classifier.begin(last).groups, last[0].window.grid
    alone = prepare(grid.task, grid.sampling, [job.window.raw for job in last])
    assert np.array_equal(shared.samples, alone.samples)


@pytest.mark.parametrize("offset", [-500, 1500, 262_000])
@pytest.mark.parametrize("hum", [0, 100])
@pytest.mark.parametrize("task", SECONDS)
def test_an_amplifiers_offset_changes_no_label(task, hum, offset):
    samples = feed(task, 256)
    samples += hum * np.sin(2 * np.pi * 50 * np.arange(samples.shape[1]) / 256)
    # Both are rounded alike, as single precision rounds them beside the offset.
    raised = samples + np.float32(offset)
    plain = raised - np.float32(offset)
    got, wanted = (label(task, chunks(task, each, 999, rate=256)) for each in (raised, plain))
    assert_same(got, wanted)
