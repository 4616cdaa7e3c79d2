import numpy as np
import pytest

from physiostream.model.manifest import load_task
from physiostream.stream.messages.chunk import Chunk
from physiostream.training.data.cutting import cut_windows


def served(wave, rate):
    task = load_task("sleep")
    samples = wave(np.arange(90 * rate) / rate)
    return cut_windows(task, [Chunk.of(samples, index=0, rate=rate, unit="uV", channels="eeg")])


def slow_waves(seconds):
    return 40 * np.sin(2 * np.pi * 1.1 * seconds) + 10 * np.sin(2 * np.pi * 13 * seconds + 1)


@pytest.mark.parametrize("rate", [100, 125, 128, 256, 500, 5000])
def test_every_rate_gives_the_same_samples_at_the_same_times(rate):
    cut = served(slow_waves, rate)
    error = np.abs(cut.samples.ravel() - slow_waves(np.arange(9000) / 100)).reshape(3, 3000)
    # The filter's lead makes the start of a later window exact; its end is mirrored.
    assert error[1:, :-10].max() < 0.1
    assert error.max() < 3


def test_what_lies_above_the_new_rate_does_not_fold_back():
    cut = served(lambda t: slow_waves(t) + 50 * np.sin(2 * np.pi * 90 * t), 256)
    assert np.abs(cut.samples[1, 0] - slow_waves(30 + np.arange(3000) / 100))[:-10].max() < 0.3
