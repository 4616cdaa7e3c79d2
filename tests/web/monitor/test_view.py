import base64

import numpy as np
import pytest

from physiostream.stream.messages.records import Correction
from physiostream.web.monitor.samples import MAX_VALUES, TRACE_POINTS
from physiostream.web.monitor.view import MAX_LABELS, StreamView
from support.records import TASKS, eeg, label, tone

RAMP = np.arange(9000.0)


def stream_of(labels, chunks=(), task=TASKS["sleep"]):
    stream = StreamView("sleep", task)
    for record in labels:
        stream.add_label(record)
    for chunk in chunks:
        stream.add_chunk(chunk)
    return stream


def samples(stream, window=None):
    return stream.describe(window=window)["trace"]["samples"][0]


def test_held_window_shows_its_own_samples_and_live_shows_the_newest():
    stream = stream_of(
        [label(window=0), label(window=1)], [eeg(RAMP[:7000]), eeg(RAMP[6000:], 6000)]
    )
    np.testing.assert_array_equal(samples(stream, 1), RAMP[3000:6000])
    np.testing.assert_array_equal(samples(stream), RAMP[6000:])


def test_trace_is_the_models_channel_in_the_models_unit():
    chunk = eeg([RAMP * 0, RAMP / 1000], channels=["ECG", "C4-M1"], unit="mV")
    stream = stream_of([label()], [chunk])
    assert stream.describe()["trace"]["channels"] == ["C4-M1"]
    np.testing.assert_allclose(samples(stream, 0), RAMP[:3000], rtol=1e-6)


def test_users_own_task_shows_the_channels_as_sent():
    stream = stream_of([label()], [eeg([RAMP, RAMP], channels=["a", "b"])], task=None)
    assert stream.describe()["trace"]["channels"] == ["a", "b"]


@pytest.mark.parametrize("laps", [0, 1])
def test_missing_samples_are_blank_and_never_old_ones(laps):
    index = laps * MAX_VALUES + 8000
    chunks = [eeg(RAMP[:7000]), eeg(RAMP[:1000], index, time=None)]
    trace = samples(stream_of([label()], chunks))
    assert np.isnan(trace[1000:2000]).all()
    assert np.isnan(trace[:1000]).all() == bool(laps)
    np.testing.assert_array_equal(trace[2000:], RAMP[:1000])


def test_thinning_keeps_a_spike():
    spike = np.zeros(30_000)
    spike[12_345] = -400
    trace = samples(stream_of([label()], [eeg(spike, rate=1000)]), 0)
    assert len(trace) <= TRACE_POINTS
    assert trace.min() == -400


def test_samples_after_a_restart_are_not_shown_under_an_earlier_window():
    stream = stream_of([label()], [eeg(RAMP), eeg(-RAMP - 1)])
    assert stream.describe(window=0)["trace"] is None


def test_derived_recording_is_lined_up_by_the_clock():
    chunks = [eeg(RAMP[:1000], rate=200, time=1000.0), eeg(RAMP, 1000, time=1005.0)]
    stream = stream_of([label(recording="night~1", window=1, time=1065.0)], chunks)
    np.testing.assert_array_equal(samples(stream, 1), RAMP[3000:6000])


def test_spectrogram_puts_each_tone_at_its_time_and_frequency():
    stream = stream_of([label()], [eeg(np.concatenate([tone(10, 60), tone(20, 60)]) + 5000)])
    picture = stream.spectrogram(0, 180)
    levels = np.frombuffer(base64.b64decode(picture["levels"]), np.uint8).reshape(
        -1, picture["bins"]
    )
    at_30, at_90, at_150 = (levels[int(seconds / picture["step"])] for seconds in (30, 90, 150))
    assert (at_30.argmax() + 1) * picture["binHz"] == pytest.approx(10, abs=0.4)
    assert (at_90.argmax() + 1) * picture["binHz"] == pytest.approx(20, abs=0.4)
    assert not at_150.any()


def test_page_gets_only_new_windows_until_the_recording_changes():
    stream = stream_of([label(window=number) for number in (0, 1, 1, 2)])
    epoch = stream.describe()["epoch"]
    assert stream.describe(epoch=epoch, after=1)["timeline"] == [(2, 60, 90, "N2")]
    stream.add_label(label(recording="nap", state="flat"))
    assert stream.describe(epoch=epoch, after=2)["timeline"] == [(0, 0, 30, "!flat")]


def test_timeline_is_bounded():
    view = stream_of(label(window=number) for number in range(MAX_LABELS + 7)).describe()
    assert (len(view["timeline"]), view["first"]) == (MAX_LABELS, 7)


def test_corrections_stand_until_undone_erased_or_refused():
    stream = stream_of([label()])
    sent = [
        Correction("sleep", "night", 1, "W"),
        Correction("sleep", action="erase"),
        Correction("sleep", "night", 2, "W"),
        Correction("sleep", "night", 2, action="undo"),
        Correction("sleep", "night", 3, "N3"),
        Correction("sleep", "night", 3, "N9"),
        Correction("sleep", "nap", 4, "W"),
        Correction("seizure", "night", 5, "seizure"),
    ]
    for offset, correction in reversed(list(enumerate(sent))):
        stream.add_correction((offset % 2, offset), float(offset), correction)
    stream.add_refusal((1, 5), "unknown label")
    view = stream.describe()
    assert (view["corrected"], view["refused"]) == ([(3, "N3")], [(3, "unknown label")])
