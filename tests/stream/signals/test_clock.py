import numpy as np
import pytest

from physiostream.stream.signals.clock import SampleClock

RATE = 256


def numbered(true_indices, stamps, packet=12):
    """The index given to each sample, and the error of each run's time."""
    clock, runs = SampleClock(RATE, 1), []
    for at in range(0, len(stamps), packet):
        runs += clock.push(
            true_indices[at : at + packet, None].astype("f4"), stamps[at : at + packet]
        )
    runs += clock.flush()
    np.testing.assert_array_equal(np.vstack([run.samples for run in runs])[:, 0], true_indices)
    return np.concatenate([run.first + np.arange(len(run.samples)) for run in runs]), runs


@pytest.mark.parametrize("drift", [-0.01, -1e-4, 0, 1e-4, 0.01])
def test_jitter_and_drift_open_no_gap_and_times_follow_the_stamps(drift):
    true = np.arange(600 * RATE)
    jitter = np.repeat(np.random.default_rng(0).exponential(0.01, len(true) // 12), 12)
    given, runs = numbered(true, 50 + true / RATE * (1 + drift) + jitter)
    np.testing.assert_array_equal(given, true)
    assert runs[-1].time == pytest.approx(50 + runs[-1].first / RATE * (1 + drift), abs=0.03)


@pytest.mark.parametrize("lost", [12, 300, 100_000])
def test_samples_after_a_dropout_keep_their_place(lost):
    true = np.arange(3000) + lost * (np.arange(3000) >= 1000)
    np.testing.assert_array_equal(numbered(true, true / RATE)[0], true)


@pytest.mark.parametrize("stall", [0.2, 0.8])
def test_a_stall_that_catches_up_is_no_dropout(stall):
    true = np.arange(10 * RATE)
    stamps = true / RATE
    stamps[(stamps > 4) & (stamps < 4 + stall)] = 4 + stall
    np.testing.assert_array_equal(numbered(true, stamps)[0], true)


def test_a_clock_that_is_set_back_loses_no_sample_and_makes_no_gap():
    true = np.arange(30 * RATE)
    np.testing.assert_array_equal(numbered(true, true / RATE - 100 * (true > 1000))[0], true)
