"""What real devices do: dropouts, repeats, restarts, and changes in mid-stream."""

import dataclasses

import numpy as np
import pytest

from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.stream.core import Core
from physiostream.stream.windowing.quota import Limits
from physiostream.stream.windowing.windower import Windower
from support.signals import assert_same, chunk, chunks, engine, label, resume, saved, simulated

NIGHT = simulated("sleep", 300)
OTHER = simulated("sleep", 300, seed=1)
T0 = 1_767_225_600.0


def sleep(samples, start=0, size=100, **fields):
    return chunks("sleep", samples, size, start=start, **fields)


def outline(labels):
    return [(one.recording, one.window, one.windows, one.status == "gap") for one in labels]


def test_a_label_says_where_and_when_its_window_is():
    record = label("sleep", sleep(NIGHT, time=T0, recording="night 1"), "bed/7")[4]
    assert (record.id, record.start, record.end) == ("bed%2F7/night%201/sleep/4", 120, 150)
    assert (record.time, record.model, record.coverage) == (T0 + 150, engine("sleep").id, 1)
    assert record.label == max(record.probabilities, key=record.probabilities.get)
    assert sum(record.probabilities.values()) == pytest.approx(1, abs=1e-4)


def test_a_window_is_labelled_by_its_last_sample_even_when_resampled():
    core, samples = Core([engine("sleep")]), simulated("sleep", 60, rate=256)
    assert core.push(chunk("sleep", samples[:, :7679], rate=256)) == []
    assert len(core.push(chunk("sleep", samples[:, 7679:7680], 7679, rate=256))) == 1


def test_window_grid_survives_a_gap():
    labels = label("sleep", sleep(NIGHT[:, :4000]) + sleep(NIGHT[:, 16000:24000], 16000))
    spans = [(one.start, one.end, one.status == "gap") for one in labels]
    assert spans == [
        (0, 30, False),
        (30, 60, True),
        (60, 150, True),
        (150, 180, True),
        (180, 210, False),
        (210, 240, False),
    ]
    assert [one.coverage for one in labels[1:4]] == [0.3333, 0, 0.6667]
    assert labels[2].label is labels[2].probabilities is None


def test_what_was_lost_before_the_first_chunk_is_one_gap():
    labels = label("sleep", sleep(NIGHT[:, :3000], 9000))
    assert outline(labels) == [("default", 0, 3, True), ("default", 3, 1, False)]


@pytest.mark.parametrize("as_nan", [False, True])
@pytest.mark.parametrize(("lost", "status"), [(60, "ok"), (61, "gap")])
@pytest.mark.parametrize("at", [0, 1000, 2939])
def test_up_to_two_percent_of_a_window_is_bridged(lost, status, as_nan, at):
    samples = NIGHT[:, :6000].copy()
    samples[:, at : at + lost] = np.nan
    pieces = sleep(samples[:, :at]) + sleep(samples[:, at + lost :], at + lost)
    first, second = label("sleep", sleep(samples) if as_nan else pieces)
    assert (first.status, first.coverage) == (status, round(1 - lost / 3000, 4))
    assert (second.status, second.coverage) == ("ok", 1)


def test_a_late_chunk_fills_its_hole_while_the_window_is_open():
    pieces = sleep(NIGHT)
    pieces[0], pieces[1], pieces[40], pieces[45] = pieces[1], pieces[0], pieces[45], pieces[40]
    assert_same(label("sleep", pieces), label("sleep", sleep(NIGHT)))


@pytest.mark.parametrize("time", [None, T0])
def test_a_recording_sent_again_after_its_end_adds_nothing(time):
    pieces = sleep(NIGHT[:, :7000], time=time)
    pieces[-1].end = True
    assert len(label("sleep", pieces + pieces)) == 2


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize(("before", "after"), [(None, None), (T0, T0 + 200), (T0, 0.0)])
def test_labels_resume_under_new_ids_after_a_reboot(before, after, ended):
    first = sleep(NIGHT[:, :7000], time=before)
    first[-1].end = ended
    labels = label("sleep", first + sleep(OTHER, time=after))
    assert [one.recording for one in labels] == ["default"] * 2 + ["default~1"] * 10
    assert_same(labels[2:], label("sleep", sleep(OTHER)))


def test_a_reboot_is_seen_by_its_time_even_if_its_first_chunk_is_lost():
    labels = label("sleep", sleep(NIGHT[:, :7000], time=T0) + sleep(OTHER, time=T0 + 99)[1:60])
    assert outline(labels[2:]) == [("default~1", 0, 1, True), ("default~1", 1, 1, False)]


def test_repeats_from_before_a_reboot_are_dropped():
    old, new = sleep(NIGHT[:, :7000], time=T0), sleep(OTHER, time=T0 + 200)
    labels = label("sleep", old + new[:10] + old + new[10:])
    assert_same(labels[2:], label("sleep", new))


@pytest.mark.parametrize("index", [0, 7000])
def test_a_new_rate_begins_a_new_recording(index):
    fast = simulated("sleep", 60, seed=1, rate=200)
    labels = label("sleep", sleep(NIGHT[:, :7000]) + sleep(fast, index, rate=200))
    assert [one.recording for one in labels] == ["default"] * 2 + ["default~1"] * 2
    assert_same(labels[2:], label("sleep", sleep(fast, rate=200)))


def test_a_rate_that_is_measured_anew_each_chunk_is_one_rate():
    pieces = [
        chunk("sleep", NIGHT[:, at : at + 100], at, rate=100 + at % 7 / 100)
        for at in range(0, 30_000, 100)
    ]
    assert_same(label("sleep", pieces), label("sleep", sleep(NIGHT)))


def test_more_channels_or_another_unit_change_nothing():
    wider = np.vstack([OTHER, NIGHT / 1000])[:, 4000:]
    pieces = sleep(NIGHT[:, :4000], channels=["Fpz-Cz"])
    pieces += sleep(wider, 4000, channels=["EOG", "EEG Fpz-Cz"], unit=["uV", "mV"])
    assert_same(label("sleep", pieces), label("sleep", sleep(NIGHT)))


def test_no_window_mixes_two_electrodes():
    pieces = sleep(NIGHT[:, :4000], channels=["C3"]) + sleep(OTHER[:, 4000:], 4000, channels=["C4"])
    labels = label("sleep", pieces)
    assert labels[1].status == "gap"
    assert_same(labels[2:], label("sleep", sleep(OTHER[:, 6000:], 6000))[1:])


def test_an_amplifiers_offset_changes_no_label():
    shifted, plain = label("sleep", sleep(NIGHT + 30_000)), label("sleep", sleep(NIGHT))
    assert [one.label for one in shifted] == [one.label for one in plain]


def test_one_feed_serves_two_tasks():
    both = sleep(NIGHT, tasks=["sleep", "seizure"])
    labels = list(Core([engine("sleep"), engine("seizure")]).run(both))
    for task in ("sleep", "seizure"):
        alone = label(task, sleep(NIGHT, tasks=[task]))
        assert_same([one for one in labels if one.task == task], alone)


def test_after_an_idle_hour_the_grid_goes_on_with_fresh_context():
    core, labels = Core([engine("sleep")]), []
    for now, piece in (
        (0, chunk("sleep", NIGHT[:, :7000])),
        (3601, chunk("sleep", NIGHT[:, 7000:], 7000)),
    ):
        labels += [done.label for done in core.classifier.label(core.cut(piece, "s", now))]
    assert labels[2].status == "gap"
    assert_same(labels[3:], label("sleep", sleep(NIGHT[:, 9000:], 9000))[1:])


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"unit": "furlong"}, "unknown unit"),
        ({"unit": "g"}, "needs voltage"),
        ({"tasks": ["mood"]}, "unknown task"),
        ({"rate": 50}, "rate too low"),
        ({"channels": ["ECG"]}, "missing channels"),
        ({"index": 10**9}, "absurd index"),
    ],
)
def test_a_refused_chunk_leaves_its_stream_unharmed(fields, reason):
    core = Core([engine("sleep")])
    labels = core.push(chunk("sleep", NIGHT[:, :4000]))
    with pytest.raises(UserError, match=reason):
        core.push(chunk("sleep", OTHER[:, :100], **({"index": 4000} | fields)))
    labels += core.push(chunk("sleep", NIGHT[:, 4000:], 4000))
    assert_same(labels, label("sleep", sleep(NIGHT)))


def test_streams_past_the_limit_are_refused_until_one_ends():
    windower = Windower([load_task("sleep")], "sleep", Limits(streams=2))
    first = chunk("sleep", NIGHT[:, :10])
    windower.push("a", first)
    with pytest.raises(UserError, match="too many streams"):
        windower.push("heavy", chunk("sleep", NIGHT[:, :10], rate=256))
    windower.push("b", first)
    with pytest.raises(UserError, match="too many streams"):
        windower.push("c", first)
    windower.push("a", chunk("sleep", [[]], 10, end=True))
    windower.push("c", first)
    assert len(windower) == 2


@pytest.mark.parametrize("end", [True, False])
def test_state_stays_flat_while_streams_come_and_go(end):
    core, piece, sizes = Core([engine("sleep")]), chunk("sleep", NIGHT[:, :3100], end=end), []
    core.windower = Windower([load_task("sleep")], "sleep", Limits(idle_seconds=60, closed=100))
    for number in range(6000):
        core.cut(piece, f"{number:05}", now=number)
        if number % 1000 == 999:
            sizes.append(len(saved(core)))
    assert max(sizes) < 1.02 * sizes[0] and len(core.labelling.tracks) < 100


def test_a_model_with_another_hop_goes_on_under_new_ids():
    core = Core([engine("sleep")])
    core.push(chunk("sleep", NIGHT[:, :7000]))
    resume(core, saved(core), [dataclasses.replace(load_task("sleep"), hop=1500)])
    windows = [job.window for job in core.cut(chunk("sleep", NIGHT[:, 7000:11500], 7000))]
    assert [(one.recording, one.number) for one in windows] == [("default~1", 0), ("default~1", 1)]


def test_live_samples_that_are_dropped_are_logged_and_a_short_file_is_not(caplog):
    assert label("sleep", [chunk("sleep", NIGHT[:, :500], end=True)]) == [] and not caplog.text
    core = Core([engine("sleep")])
    for at in range(0, 500, 100):
        core.push(chunk("sleep", NIGHT[:, at : at + 100]))
    assert "`index` stays at 0" in caplog.text
