"""Labels depend on the samples alone, are causal, and ignore other streams."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostream.model.errors import UserError
from physiostream.stream.core import Core
from physiostream.stream.messages.chunk import decode_chunk, encode_binary, encode_json
from physiostream.stream.messages.edits import VERSION, Edit, PersonalAtom
from physiostream.stream.signals.prepare import prepare
from support.signals import assert_same, chunk, chunks, engine, label, resume, saved, simulated

FEEDS = st.sampled_from(
    [
        ("sleep", 200, 100),
        ("sleep", 130, 256),
        ("seizure-intracranial", 12, 173.61),
        ("seizure", 12, 100),
        ("seizure", 12, 256),
        ("activity", 20, 50),
        ("activity", 20, 104),
        ("activity-imu", 20, 30),
    ]
)
SEEDS = st.integers(0, 2**16)


def pieces_of(task, samples, rate, rng, start=0):
    """Random sizes, with repeats and overlaps, in either encoding."""
    at, count = 0, samples.shape[1]
    while at < count:
        back = rng.integers(0, at + 1) if rng.random() < 0.2 else 0
        stop = min(count, at + int(np.exp(rng.uniform(0, np.log(count / 3)))))
        piece = chunk(task, samples[:, at - back : stop], start + at - back, rate=rate)
        yield decode_chunk((encode_json if rng.random() < 0.3 else encode_binary)(piece))
        at = stop


@settings(max_examples=40)
@given(FEEDS, SEEDS, st.floats(0, 0.5), st.floats(0, 0.45))
def test_chunking_encoding_and_restarts_change_no_label(feed, seed, gap_at, gap_share):
    (task, seconds, rate), rng = feed, np.random.default_rng(seed)
    samples = simulated(task, seconds, rate=rate)
    low, high = (int(share * samples.shape[1]) for share in (gap_at, gap_at + gap_share))
    parts = [
        (at, part)
        for at, part in ((0, samples[:, :low]), (high, samples[:, high:]))
        if part.size > 9
    ]
    core, got = Core([engine(task)]), []
    for at, part in parts:
        for piece in pieces_of(task, part, rate, rng, at):
            got += core.push(piece)
            if rng.random() < 0.3:
                resume(core, saved(core))
    assert_same(got, label(task, [chunk(task, part, at, rate=rate) for at, part in parts]))
    numbers = [one.window + n for one in got for n in range(one.windows)]
    assert numbers == list(range(len(label(task, [chunk(task, samples, rate=rate)]))))


def test_one_sample_at_a_time_gives_the_same_labels():
    samples = simulated("activity", 20, rate=104)
    single = label("activity", chunks("activity", samples, 1, rate=104))
    assert len(single) == 14
    assert_same(single, label("activity", [chunk("activity", samples, rate=104)]))


def test_a_long_recording_that_is_read_ahead_gives_the_same_labels_and_errors():
    pieces = chunks("activity", np.tile(simulated("activity", 200), 16), 5000)
    core = Core([engine("activity")])
    expected = [one for piece in pieces for one in core.push(piece)]
    assert len(expected) == 2499
    assert_same(label("activity", pieces), expected)
    with pytest.raises(UserError, match="furlong"):
        label("activity", [*pieces, chunk("activity", np.ones((3, 9)), 160_000, unit="furlong")])


@settings(max_examples=25)
@given(FEEDS, st.integers(0, 2))
def test_no_later_sample_changes_a_label(feed, window):
    task, seconds, rate = feed
    samples = simulated(task, seconds, rate=rate)
    plain = label(task, [chunk(task, samples, rate=rate)])
    changed = samples.copy()
    changed[:, int(np.ceil(plain[window].end * rate - 1e-3)) :] *= -3
    got = label(task, [chunk(task, changed, rate=rate)])
    assert_same(got[: window + 1], plain[: window + 1])
    assert got[window + 1].probabilities != plain[window + 1].probabilities


@settings(max_examples=20)
@given(FEEDS, SEEDS, st.sampled_from([1, -2, 0, 1e6, 3e38, np.nan, np.inf]))
def test_batch_mates_change_no_label_however_bad(feed, seed, gain):
    (task, seconds, rate), rng = feed, np.random.default_rng(seed)
    samples = simulated(task, seconds, rate=rate)
    with np.errstate(all="ignore"):
        mate = simulated(task, seconds, seed=1, rate=rate) * np.float32(gain)
    core, windows = Core([engine(task)]), []
    size = int(rng.integers(50, 4000))
    for pair in zip(*(chunks(task, s, size, rate=rate) for s in (mate, samples)), strict=True):
        for stream, piece in zip(("mate", "mine"), pair, strict=True):
            windows += core.cut(piece, stream)
    labels = [done.label for done in core.classifier.label(windows)]
    mine = [one for one in labels if one.stream == "mine"]
    assert_same(mine, label(task, [chunk(task, samples, rate=rate)]))
    if gain not in (1, -2):
        assert all(one.label is None for one in labels if one.stream == "mate")


@settings(max_examples=30)
@given(FEEDS, st.integers(1, 9), st.sampled_from([0, 40]))
def test_the_model_reads_the_same_bits_in_a_batch_of_any_size(feed, size, hum):
    task, seconds, rate = feed
    samples = simulated(task, seconds, rate=rate)
    mains = hum * np.sin(2 * np.pi * 60 * np.arange(samples.shape[1]) / rate, dtype=np.float32)
    jobs = Core([engine(task)]).cut(chunk(task, samples + mains, rate=rate))
    grid, raw = jobs[0].window.grid, [job.window.raw for job in jobs]
    parts = [raw[at : at + size] for at in range(0, len(raw), size)]
    whole, *apart = (prepare(grid.task, grid.sampling, part).samples for part in (raw, *parts))
    assert np.array_equal(whole, np.concatenate(apart))


def test_a_correction_does_not_magnify_the_rounding_of_a_batch():
    """A sensor at rest gives windows so alike that they lie on the steep edge of an atom."""
    rest = simulated("activity", 40, rate=104)[:, 21 * 104 :][:, :266]
    noise = np.random.default_rng(0).normal(0, 1, (3, 266 * 60)) * np.linspace(0, 5e-4, 266 * 60)
    piece, got = chunk("activity", np.tile(rest, 60) + noise.astype(np.float32), rate=104), []
    plain = Core([engine("activity")])
    signature = plain.classifier.label(plain.cut(piece))[2].signature
    atom = PersonalAtom("earlier", 0, "cycling", engine("activity").id, signature)
    for size in (1, 256):
        core = Core([engine("activity")])
        core.edit("offline", Edit("correct", "activity", atom, VERSION))
        jobs = core.cut(piece)
        parts = (core.classifier.label(jobs[at : at + size]) for at in range(0, len(jobs), size))
        got.append([done.label.probabilities["cycling"] for part in parts for done in part])
    assert any(0.2 < share < 0.8 for share in got[0])
    assert got[0] == pytest.approx(got[1], abs=2e-5)


WILD_CHUNKS = st.fixed_dictionaries(
    {
        "index": st.integers(0, 900) | st.just(0) | st.integers(0, 10**7),
        "count": st.integers(0, 700),
        "rate": st.sampled_from([99, 100, 100.5, 173.61, 200, 2000]),
        "time": st.none() | st.floats(0, 1e5),
        "channels": st.sampled_from([["C3"], ["C4"], ["EOG", "C3"]]),
        "tasks": st.sampled_from([["seizure"], ["sleep"], ["sleep", "seizure"]]),
        "end": st.booleans(),
    }
)


@settings(max_examples=200)
@given(st.lists(WILD_CHUNKS, max_size=12))
def test_no_order_of_chunks_breaks_the_core_or_gives_a_window_two_records(sent):
    core, source, numbers = (
        Core([engine("sleep"), engine("seizure")]),
        simulated("seizure-intracranial", 12),
        {},
    )
    for at, fields in enumerate(sent):
        samples = np.tile(source[:, at : at + fields.pop("count")], (len(fields["channels"]), 1))
        with suppress(UserError):
            for one in core.push(chunk("seizure", samples, unit="uV", **fields)):
                assert one.window == numbers.get((one.recording, one.task), 0)
                numbers[one.recording, one.task] = one.window + one.windows
