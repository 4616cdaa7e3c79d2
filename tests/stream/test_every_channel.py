"""`seizure` on any montage, with bad channels and artefacts. The seizures here are simulated."""

import numpy as np
import pytest
from scipy import signal as dsp

from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.replay.sources import open_recordings
from physiostream.stream.core import Core
from support.bad_signals import artefacts
from support.signals import chunk, engine, simulated

RATE = 200
# The first four of its eight channels have a seizure from 40 to 60 s.
BED = simulated("seizure", 90, rate=RATE)
NAMES = [f"E{n + 1}" for n in range(8)]


def served(samples, names=None, model=None):
    core, fields = Core([model or engine("seizure")]), {"channels": names} if names else {}
    outcomes = core.classifier.label(core.cut(chunk("seizure", samples, rate=RATE, **fields)))
    return [each.label for each in outcomes], [each.event for each in outcomes if each.event]


def chances(labels):
    return [one.probabilities["seizure"] for one in labels]


def assert_one_seizure(events, channels):
    assert [event.state for event in events] == ["background", "seizure", "background"]
    assert 36 < events[1].start < 50 and 55 < events[2].start < 75
    assert events[1].channels and set(events[1].channels) <= set(channels)


def test_a_focal_seizure_is_one_event_that_names_its_channels():
    labels, events = served(BED)
    assert_one_seizure(events, NAMES[:4])
    assert {"E2", "E3"} <= set(labels[50].channels) <= set(NAMES[:4])
    assert all((one.channels is not None) == (one.label == "seizure") for one in labels)


def test_the_order_of_the_channels_changes_nothing():
    order = np.random.default_rng(0).permutation(8)
    plain, shuffled = served(BED)[0], served(BED[order], [NAMES[n] for n in order])[0]
    np.testing.assert_allclose(chances(shuffled), chances(plain), atol=1e-4)
    assert shuffled[50].channels == plain[50].channels


def test_one_channel_is_enough_and_256_hide_nothing():
    assert_one_seizure(served(BED[1:2])[1], ["E1"])
    quiet = [np.roll(BED[4 + n % 4], 97 * n) for n in range(252)]
    assert_one_seizure(served(np.vstack([BED[:4], quiet]))[1], NAMES[:4])


@pytest.mark.parametrize(("value", "status"), [(np.nan, "gap"), (7.0, "flat")])
def test_a_bad_channel_drops_out_as_if_never_sent_and_comes_back(value, status):
    spoilt = BED.copy()
    spoilt[1, : 70 * RATE] = value
    labels, events = served(spoilt)
    without = served(np.delete(BED, 1, 0), NAMES[:1] + NAMES[2:])[0]
    np.testing.assert_allclose(chances(labels[:66]), chances(without[:66]), atol=1e-4)
    assert all(one.dropped == {"E2": status} for one in labels[:66])
    assert not any(one.dropped for one in labels[71:])
    assert_one_seizure(events, ["E1", "E3", "E4"])


def test_a_window_is_withheld_only_when_no_channel_is_usable():
    spoilt = BED[:2, : 30 * RATE].copy()
    spoilt[0, : 20 * RATE] = spoilt[1, 10 * RATE :] = 0
    statuses = [one.status for one in served(spoilt)[0]]
    assert statuses[:7] == statuses[20:] == ["ok"] * 7 and statuses[10:17] == ["flat"] * 7


def test_streams_of_different_montages_share_a_batch():
    core = Core([engine("seizure")])
    jobs = [core.cut(chunk("seizure", BED[:n], rate=RATE), str(n)) for n in (2, 8)]
    mixed = core.classifier.label([job for pair in zip(*jobs, strict=True) for job in pair])
    for at, count in enumerate((2, 8)):
        got = chances(each.label for each in mixed[at::2])
        np.testing.assert_allclose(got, chances(served(BED[:count])[0]), atol=1e-4)


@pytest.mark.parametrize("channels", [1, 8])
def test_no_artefact_raises_an_event(channels):
    quiet = np.tile(BED[4:, : 60 * RATE], (2, 1))[:channels]
    cases = artefacts(quiet, RATE).items()
    assert [name for name, x in cases if "seizure" in {e.state for e in served(x)[1]}] == []


@pytest.mark.data
def test_no_artefact_on_real_eeg_raises_an_event(data):
    (recording,) = open_recordings("scalp-seizures:chb01_03_NonSeizure", engine("seizure").task)
    quiet = dsp.resample_poly(recording.signal.read(0, recording.length), RATE, 256, axis=1)
    cases = artefacts(quiet, RATE).items()
    assert [name for name, x in cases if "seizure" in {e.state for e in served(x)[1]}] == []


def test_allowing_more_false_alarms_raises_the_odds_and_shows_in_the_label():
    bold, usual = (served(BED, model=Engine("seizure", "cpu", false_alarms=n))[0] for n in (16, 1))
    assert all(np.greater_equal(chances(bold), chances(usual))) and chances(bold) != chances(usual)
    np.testing.assert_allclose(chances(usual), chances(served(BED)[0]), atol=1e-6)
    assert bold[0].model == engine("seizure").id + "+16"


@pytest.mark.parametrize(
    ("model", "message"), [("seizure", "from 0.25 to 64"), ("sleep", "no curve")]
)
def test_a_rate_of_false_alarms_off_the_curve_is_refused(model, message):
    with pytest.raises(UserError, match=message):
        Engine(model, "cpu", false_alarms=1000)
