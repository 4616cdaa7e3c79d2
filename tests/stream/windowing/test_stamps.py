"""Chunks with a time for each sample, and no index."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostream.model.errors import UserError
from physiostream.stream.core import Core
from physiostream.stream.messages.chunk import decode_chunk
from physiostream.stream.windowing.stamps import Numbering
from support.signals import assert_same, chunk, engine, label, resume, saved, simulated

START = 1.8e9
WALK = simulated("activity", 30)


def stamped(times, samples, **fields):
    usual = {"unit": "g", "channels": ["x", "y", "z"], "samples": samples.tolist()}
    return decode_chunk(json.dumps(usual | {"times": times.tolist()} | fields).encode())


def phone(rate=100, size=50):
    seconds = np.random.default_rng(0).uniform(0.6, 1.4, 29 * rate).cumsum() / rate
    samples = np.array([np.interp(seconds, np.arange(len(row)) / 50, row) for row in WALK])
    return [
        stamped(START + seconds[at : at + size], samples[:, at : at + size], rate=rate)
        for at in range(0, len(seconds), size)
    ]


def served(pieces, task="activity", restart_at=None):
    core, labels = Core([engine(task)]), []
    for at, piece in enumerate(pieces):
        if at == restart_at:
            resume(core, saved(core))
        labels += core.push(piece)
    return labels


@pytest.mark.parametrize("rate", [20, 60, 100, 417])
def test_uneven_samples_get_the_labels_of_even_ones(rate):
    got, even = served(phone(rate, rate // 2)), label("activity", [chunk("activity", WALK)])
    assert {(each.status, each.coverage) for each in got} == {("ok", 1)} and len(got) >= 20
    assert np.mean([a.label == b.label for a, b in zip(got, even, strict=False)]) > 0.9
    assert got[3].time == pytest.approx(START + got[3].end, abs=0.08)


@settings(max_examples=25)
@given(st.randoms(use_true_random=False), st.integers(0, 70))
def test_order_repeats_and_restarts_change_no_label(random, restart_at):
    pieces = phone()
    sent = [*enumerate(pieces), *random.sample(list(enumerate(pieces)), 15)]
    sent.sort(key=lambda each: each[0] + random.uniform(0, 7))
    assert_same(served([piece for _, piece in sent], restart_at=restart_at), served(pieces))


def test_a_lost_chunk_is_a_gap_and_is_refused_if_it_comes_too_late():
    pieces, core = phone(), Core([engine("activity")])
    labels = [each for piece in pieces[:20] + pieces[21:] for each in core.push(piece)]
    assert [each.window for each in labels if each.status == "gap"] == [6, 7, 8]
    with pytest.raises(UserError, match="before samples that were taken"):
        core.push(pieces[20])


def test_what_is_held_is_labelled_after_a_silence_or_at_the_end():
    for closing in (
        lambda core: core.windower.sweep(100),
        lambda core: core.windower.push(
            "offline", stamped(np.zeros(0), np.zeros((3, 0)), end=True)
        ),
    ):
        core = Core([engine("activity")])
        assert not [each for piece in phone()[:8] for each in core.push(piece)]
        closing(core)
        assert len(core.labelling.follow(core.windower.take())) == 2


def test_eeg_that_is_stamped_in_bursts_is_counted_and_never_resampled():
    eeg = simulated("sleep", 100)
    arrivals = START + (np.arange(eeg.shape[1]) // 12 + 1) * 0.12
    fields = {"unit": "uV", "channels": ["Cz"], "rate": 100}
    pieces = [
        stamped(arrivals[n : n + 100], eeg[:, n : n + 100], **fields) for n in range(0, 10_000, 100)
    ]
    pieces[40], pieces[41] = pieces[41], pieces[40]
    assert_same(served(pieces, "sleep", 41), label("sleep", [chunk("sleep", eeg)]))


@pytest.mark.parametrize("scale", [1e3, 1e9])
def test_times_in_other_units_are_refused(scale):
    for start in (START, 0):
        with pytest.raises(UserError, match="not ms or ns"):
            stamped((start + np.arange(5) / 50) * scale, WALK[:, :5])


@pytest.mark.parametrize("start", [0, 0.0004, 0.0006, 0.123])
def test_the_grid_begins_at_a_time_that_a_label_can_state(start):
    piece = stamped(START + start + np.arange(1000) / 50, WALK[:, :1000], rate=50, end=True)
    first = served([piece])[0]
    again = Numbering("", "default", piece.layout, due=first.time - first.end).push(piece)
    assert again[0] == Numbering("", "default", piece.layout).push(piece)[0]
    assert again[0].index == 0
