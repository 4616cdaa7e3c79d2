from dataclasses import replace

import numpy as np
import pytest

from physiostream.replay.files.signal import Interval, Signal
from physiostream.replay.recording import Recording
from physiostream.training.data.corpus import read_corpus
from physiostream.training.data.listing import Listed, list_recordings
from physiostream.training.recipe import Data
from support.lessons import recipe_with, write_folder


@pytest.mark.parametrize(("hours", "kept"), [(22, 3), (10, 10)])
def test_a_day_long_recording_is_cut_to_its_sleep_and_a_night_is_not(hours, kept):
    signal = Signal.of(np.zeros((1, hours * 3600), np.float32), 1.0, ["EEG"], ["uV"])
    truth = [Interval(0, 7200, "W"), Interval(7200, 14400, "N2"), Interval(14400, 36000, "W")]
    entry = Listed(Recording("x", lambda: signal, lambda: truth), Data(source="x"), True)
    assert entry.scored().seconds == kept * 3600
    assert replace(entry, sleep_period=False).scored().seconds == hours * 3600


def test_windows_keep_their_labels_and_recordings_and_leave_no_file_behind(tmp_path):
    data, _ = write_folder(tmp_path, labelled=1, unlabelled=1)
    recipe = recipe_with(f"data=[{{source={str(data)!r}}}]")
    corpus = read_corpus(recipe.task, list_recordings(recipe), tmp_path / "out")
    assert corpus.labels.tolist() == [*np.repeat([0, 1, 0, 1], 20), *[-1] * 80]
    assert corpus.rows_of(["person1"]).tolist() == list(range(80, 160))
    pitch = np.abs(np.fft.rfft(corpus.samples[:80, 0].astype(float))).argmax(1)
    assert (pitch > 9).tolist() == corpus.labels[:80].bool().tolist()
    assert not list((tmp_path / "out").iterdir())
