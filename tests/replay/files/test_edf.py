import tracemalloc
import zipfile

import numpy as np
import pyedflib
import pytest

from physiostream.model.errors import UserError
from physiostream.replay.files import edf_file
from support.recordings import (
    ACTIVITY,
    SLEEP,
    START,
    UNIX_START,
    edit,
    one,
    pause,
    samples_of,
    simulated,
    write_edf,
    write_night,
)


@pytest.fixture
def night(tmp_path):
    return write_night(tmp_path / "night.edf")


def independently(path, channel=1):
    with pyedflib.EdfReader(str(path)) as edf:
        return edf.readSignal(channel)[None]


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_samples_match_another_reader_at_their_own_rate(tmp_path, suffix):
    path = write_night(tmp_path / f"night{suffix}")
    recording = one(path)
    assert (recording.rate, recording.seconds, recording.time) == (100, 120, UNIX_START)
    assert recording.signal.notes == ("using 'EEG Fpz-Cz' of 3 channels",)
    np.testing.assert_allclose(samples_of(recording, SLEEP), independently(path), atol=1e-4)
    assert one(path, channel="emg CHIN").rate == 200


@pytest.mark.parametrize("zipped", [False, True])
def test_blocks_and_cuts_need_not_fall_on_records(night, monkeypatch, zipped):
    monkeypatch.setattr(edf_file, "BLOCK_BYTES", 5000)
    source = night.with_suffix(".zip") if zipped else night
    if zipped:
        with zipfile.ZipFile(source, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(night, "inner/night.edf")
    chunks = list(one(source).between(10.37, 99.01).chunks(SLEEP, seconds=0.33))
    joined = np.hstack([chunk.samples for chunk in chunks])
    np.testing.assert_allclose(joined, independently(night)[:, 1037:9901], atol=1e-4)
    assert [chunk.end for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert (chunks[1].index, chunks[1].time) == (33, pytest.approx(UNIX_START + 10.7, abs=1e-5))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"500.5", b"500,5"),
        (b"uV      ", b"uv      "),
        (b"uV      ", b"\xb5V      "),
        (b"uV      ", "\N{MICRO SIGN}V     ".encode()),
        (b"uV      ", "\N{GREEK SMALL LETTER MU}V     ".encode()),
        (b"uV      ", b"uV\0\0\0\0\0\0"),
        (b"120     1 ", b"-1      1 "),
        (b"120     1  ", b"120     1,0"),
        (b"23.58.00", b"23:58:00"),
        (b"X X X X ", b"X X X \xc9\xe9"),
        (b"EEG Fpz-Cz  ", b"fpz - cz-REF"),
        (b"-500.5  -500.5  -500.5  ", b"500.5   -500.5  500.5   "),
    ],
)
def test_header_faults_change_no_sample(night, old, new):
    expected = independently(night)
    recording = one(edit(night, old, new))
    assert (recording.signal.units, recording.time) == (("uV",), UNIX_START)
    np.testing.assert_allclose(samples_of(recording, SLEEP), expected, atol=1e-4)


def test_a_file_cut_short_keeps_its_whole_records_and_says_what_is_lost(night):
    expected = independently(night)
    night.write_bytes(night.read_bytes()[:-1000])
    recording = one(night)
    np.testing.assert_allclose(samples_of(recording, SLEEP), expected[:, :11800], atol=1e-4)
    assert "the last 2 s" in recording.signal.notes[-1]


def test_an_impossible_date_loses_only_the_clock_time(night):
    edit(edit(night, b"20.03.24", b"42.00.00"), b"20-MAR-2024", b"42-XXX-2024")
    recording = one(night)
    assert (recording.time, recording.seconds) == (None, 120)
    assert "impossible" in recording.signal.notes[-1]


def test_a_start_within_a_second_is_kept(tmp_path):
    path = write_night(tmp_path / "late.edf", start=START.replace(microsecond=1))
    with pyedflib.EdfReader(str(path)) as edf:
        written = b"+0.%07d" % edf.starttime_subsecond
    assert one(edit(path, written, b"+0.3945312")).time == pytest.approx(
        UNIX_START + 0.3945312, abs=1e-6
    )


def test_samples_after_a_pause_keep_their_true_time(tmp_path):
    path = write_night(tmp_path / "paused.edf", 160)
    expected = independently(path)
    recording = one(pause(path, after=100, seconds=45))
    first, second = recording.chunks(SLEEP)
    assert (first.length, second.index, second.time) == (10_000, 14_500, UNIX_START + 145)
    np.testing.assert_allclose(second.samples, expected[:, 10_000:], atol=1e-4)


@pytest.mark.parametrize("unit", [b"        ", b"counts  "])
def test_a_blank_or_unknown_unit_asks_for_one(night, unit):
    edit(night, b"uV      ", unit)
    with pytest.raises(UserError, match=r"night\.edf.*give --unit"):
        one(night).signal  # noqa: B018
    assert one(night, unit="mv").signal.units == ("mV",)


def test_a_channel_with_no_range_is_refused_and_never_read_as_counts(night):
    with pytest.raises(UserError, match="no usable range"):
        samples_of(one(edit(night, b"-500.5", b"500.5 ")), SLEEP)


def test_a_bdf_status_channel_is_never_a_signal(tmp_path):
    path = write_edf(tmp_path / "a.bdf", {"Status": (100, np.ones(100)), "X1": (100, np.ones(100))})
    assert one(path).signal.channels == ("X1",)
    with pytest.raises(UserError, match="no channel 'Status'"):
        samples_of(one(path, channel="Status"), SLEEP)


def test_with_no_clear_channel_the_message_lists_them(tmp_path):
    path = write_edf(tmp_path / "a.edf", dict.fromkeys(("left", "right"), (100, np.ones(100))))
    with pytest.raises(UserError, match=r"'left', 'right'.*--channel"):
        samples_of(one(path), SLEEP)


def test_motion_axes_are_put_in_the_tasks_order(tmp_path):
    x, y, z = motion = simulated(ACTIVITY, 4)
    signals = {"Acc Z": (50, z), "Acc Y": (50, y), "Acc X": (50, x)}
    path = write_edf(tmp_path / "a.edf", signals, unit="g", limit=4)
    np.testing.assert_allclose(samples_of(one(path, ACTIVITY), ACTIVITY), motion, atol=1e-3)


@pytest.mark.parametrize("size", [0, 100, 300])
def test_a_damaged_header_is_named(night, size):
    night.write_bytes(night.read_bytes()[:size])
    with pytest.raises(UserError, match="header is damaged"):
        samples_of(one(night), SLEEP)


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_memory_does_not_grow_with_the_file(tmp_path, suffix):
    def peak(hours):
        path = write_night(tmp_path / f"{hours}{suffix}", 1)
        data = path.read_bytes()
        with path.open("r+b") as handle:
            handle.truncate(1280 + (len(data) - 1280) * 3600 * hours)
        tracemalloc.start()
        try:
            assert sum(chunk.length for chunk in one(path).chunks(SLEEP)) == 360_000 * hours
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(24) < 1.2 * peak(3)
