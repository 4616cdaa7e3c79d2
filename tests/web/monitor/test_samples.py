import base64

import numpy as np
import pytest

from physiostream.stream.messages.records import RecordingState
from physiostream.web.monitor.samples import Placer, Samples
from support.records import TASKS, eeg, tone

STATE = RecordingState(stream="bed", recording="night", task="sleep", last_seen=0, dropped={})


def samples_of(*chunks, task=TASKS["sleep"]):
    samples = Samples()
    samples.add(Placer(STATE, task, "eeg", None).pieces(enumerate(chunks), 0))
    return samples


def test_a_users_own_task_shows_the_channels_as_sent():
    trace = samples_of(eeg([[1], [2]], channels=["a", "b"], unit="mV"), task=None).trace(100, 0, 1)
    assert trace["channels"] == ("a", "b") and trace["samples"][:, 0].tolist() == [1, 2]


def test_thinning_keeps_a_spike():
    spiked = np.zeros(300_000)
    spiked[123_457] = 99
    trace = samples_of(eeg(spiked, rate=10_000)).trace(10_000, 0, 30)
    assert trace["samples"].shape[1] <= 4000 and trace["samples"].max() == 99


def test_the_spectrogram_puts_each_tone_at_its_time_and_frequency():
    drawn = samples_of(eeg(tone(5, 60)), eeg(tone(20, 60), 12_000)).spectrogram(100, 0, 180)
    levels = np.frombuffer(base64.b64decode(drawn["levels"]), np.uint8).reshape(-1, drawn["bins"])
    early, missing, late = (levels[round(second / drawn["step"])] for second in (30, 90, 150))
    peaks = [(each.argmax() + 1) * drawn["binHz"] for each in (early, late)]
    assert peaks == pytest.approx([5, 20], abs=0.4) and not missing.any()
