"""Every sample ends in a window's record, is an exact repeat, or is counted and reported."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from physiostream.model.manifest import load_task
from physiostream.stream.messages.chunk import Chunk, Layout
from physiostream.stream.messages.edits import Edit, PersonalAtom, encode_edit, wipe
from physiostream.stream.windowing.quota import Limits
from support import devices
from support.devices import FAULTS, Bench, Sensor

SLEEP = [load_task("sleep")]
DAY = 86_400


def sensor(timed=True, size=100, seed=0):
    return Sensor(np.random.default_rng(seed), timed=timed, size=size)


def unbroken(bench):
    return all((np.diff(samples) == 1).all() for _, samples in bench.whole)


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(FAULTS), min_size=1, max_size=4), st.booleans(), st.integers(0, 999)
)
def test_no_sample_vanishes(history, timed, seed):
    device, bench, sent = sensor(timed, None, seed), Bench(SLEEP), []
    for fault in history:
        sent += (pieces := fault(device))
        half = int(device.rng.integers(len(pieces) + 1))
        bench.send(pieces[:half], seconds=0.1).restart().send(pieces[half:], seconds=0.1)
    dropped = bench.wait(4000).dropped
    in_windows = round(sum(one.coverage * one.grid.sampling.length for one in bench.windows))
    taken = sum(state.taken for state in bench.states.values())
    assert taken + dropped.total() == bench.sent["bed"]
    # A rounded rate stretches a window over the few samples by which its span differs.
    grids = [one.grid for one in bench.windows if one.grid.sampling.rounded]
    assert abs(in_windows - taken) <= sum(abs(30 * g.rate - g.sampling.length) + 1 for g in grids)
    values = np.hstack([piece.samples[0] for piece in sent])
    assert dropped["repeated"] <= len(values) - len(np.unique(values))
    if dropped.keys() - {"repeated", "unfinished"}:
        assert bench.rejections
    records = {}
    for window in bench.windows:
        assert window.number == records.get(window.recording, 0)
        records[window.recording] = window.number + window.count


@pytest.mark.parametrize("size", [1, 7, 100, 3000])
@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("fault", "windows"),
    [
        (devices.fast_clock, 4),
        (devices.clock_from_boot, 4),
        (devices.earlier_night, 4),
        (devices.reboot_with_first_chunk_lost, 4),
        (devices.backlog_after_live, 8),
        (devices.backlog_among_live, 10),
        (devices.repeats, 4),
        (devices.wobbling_rate, 4),
    ],
)
def test_whole_ordered_samples_get_their_windows(fault, windows, timed, size):
    device = sensor(timed, size)
    bench = Bench(SLEEP).send(device.run(90) + fault(device))
    assert len(bench.whole) == 3 + windows and unbroken(bench)
    assert bench.rejections == []


@pytest.mark.parametrize("size", [7, 100, 1000])
def test_a_reboot_that_begins_with_the_same_zeros_is_seen(size):
    device, runs = sensor(timed=False, size=size), []
    for _ in range(2):
        device.reboot()
        runs += [replace(piece, data=bytes(len(piece.data))) for piece in device.run(10)]
        runs += device.run(80)
    assert [name for name, _ in Bench(SLEEP).send(runs).whole] == ["default"] * 3 + [
        "default~1"
    ] * 3


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("size", [7, 100, 4096])
def test_a_16_bit_index_counts_on(timed, size):
    pieces = [replace(piece, index=piece.index % 2**16) for piece in sensor(timed, size).run(1500)]
    bench = Bench(SLEEP).send(pieces[:200]).restart().send(pieces[200:])
    assert [name for name, _ in bench.whole] == ["default"] * 50 and unbroken(bench)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("bit", range(7, 31))
def test_one_corrupt_index_costs_a_window_or_two(timed, bit):
    pieces = sensor(timed).run(600)
    pieces[200] = replace(pieces[200], index=pieces[200].index ^ 1 << bit)
    bench = Bench(SLEEP).send(pieces)
    assert len(bench.whole) >= 18
    assert all(np.count_nonzero(np.diff(samples) != 1) == 0 for _, samples in bench.whole)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (devices.counts_packets, "not packets"),
        (devices.stuck_index, "`index` stays at 0"),
        (devices.new_name_each_chunk, "keep one `recording` name"),
        (devices.shared_id, "own stream id"),
    ],
)
def test_samples_that_cannot_be_placed_get_a_cause_and_no_window(fault, cause, timed):
    bench = Bench(SLEEP).send(fault(sensor(timed)), seconds=1)
    assert bench.whole == []
    assert cause in bench.rejections[-1].reason


def test_two_devices_that_can_be_told_apart_are_each_labelled_and_reported():
    one, other = sensor(timed=False), sensor(timed=False)
    other.made = 10**6
    bench = Bench(SLEEP).send(one.run(45) + devices.interleaved(one.run(135), other.run(135)))
    assert sorted(name for name, _ in bench.whole) == ["default"] * 6 + ["default~1"] * 4
    assert unbroken(bench) and "Two devices" in bench.rejections[0].reason


def test_a_rate_that_the_times_contradict_is_reported():
    pieces = [replace(p, layout=replace(p.layout, rate=200.0)) for p in sensor().run(30)]
    reason = Bench(SLEEP).send(pieces).rejections[0].reason
    assert "`rate` is 200 Hz, and `time` shows about 100" in reason


def test_rejections_come_at_a_bounded_rate_and_all_are_counted():
    bench = Bench(SLEEP).send(devices.wrong_unit(sensor(size=1)), seconds=0.01).restart()
    assert len(bench.rejections) == 22 and bench.rejections[-1].skipped > 900
    assert (bench.states["bed//eeg"].rejections, bench.dropped) == (3000, {"refused": 3000})


def test_a_stream_of_ever_new_names_leaves_room_for_its_neighbours():
    bench = Bench(SLEEP, Limits(streams=8, closed=32))
    quiet = sensor().run(30)
    quiet[-1].end = True
    bench.send(quiet, "quiet").send(devices.new_name_each_chunk(sensor(size=10)), "hog")
    bench.send(quiet, "quiet").send(sensor().run(60), "late")
    assert [window.stream for window in bench.windows] == ["quiet", "late", "late"]


def test_a_window_that_is_mostly_missing_is_never_built():
    bench = Bench(SLEEP)
    tracemalloc.start()
    bench.send(devices.far_steps())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(window.count for window in bench.windows) == 3331 and peak < 2_000_000


def test_a_window_too_large_to_hold_is_refused():
    wide = Chunk(Layout(32_768.0, "uV", tuple(f"E{n}" for n in range(256))), bytes(1024), 0)
    (rejection,) = Bench([load_task("seizure")]).send([wide]).rejections
    assert "too many samples" in rejection.reason


def test_a_recording_reports_its_state():
    device = sensor()
    bench = Bench(SLEEP).send(device.run(70), seconds=1).restart()
    state = bench.states["bed/default/sleep"]
    assert (state.state, state.windows, state.taken, state.waiting) == ("open", 2, 7000, 1000)
    assert (state.last_time - state.first_time, state.samples.offset) == (70, 0)
    bench.send(devices.clock_from_boot(device), seconds=1).wait(4000)
    first, second = bench.states["bed/default/sleep"], bench.states["bed/default~1/sleep"]
    assert (first.state, first.taken, first.dropped) == ("restarted", 6000, {"unfinished": 1000})
    assert (second.state, second.windows, second.samples.offset) == ("idle", 4, 70)


def corrected():
    edit = encode_edit(Edit("correct", "sleep", PersonalAtom("default", 0, "W", "m", b""), 1))
    return Bench(SLEEP).send([*sensor().run(40), edit]).restart()


def test_corrections_expire_a_month_after_a_streams_last_chunk():
    bench = corrected().wait(29 * DAY).send(sensor().run(41)[-1:]).wait(29 * DAY)
    assert bench.states["bed/default/sleep"].corrections.models == {"m": 1}
    assert bench.wait(2 * DAY).partition.labelling.corrections == {}
    assert bench.states["bed/default/sleep"].corrections is None


def test_a_forgotten_stream_leaves_nothing_in_the_state():
    bench = corrected().send(devices.wrong_unit(sensor())).send([encode_edit(wipe("forget"))])
    kept = bench.restart().partition
    assert set(bench.states.values()) == {None}
    assert "bed" not in repr((kept.windower.state(), kept.labelling, kept.ledger))
