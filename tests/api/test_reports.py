import csv
import io
import json

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from physiostream.api.exports import write_edf, write_szcore
from physiostream.api.overview import overview, summary_text
from physiostream.api.timeline import Timeline
from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.model.manifest import load_task
from physiostream.replay.files.bout_table import write_bids
from physiostream.replay.files.edf_file import EdfFile
from physiostream.replay.files.signal import Signal
from physiostream.replay.recording import Recording
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.messages.records import Label
from physiostream.stream.signals.spectrum import spectrogram
from support.recordings import ACTIVITY, SLEEP, UNIX_START


def label(task, window, name, stream="bed"):
    start = window * task.hop_seconds
    outcome = (
        ("ok", name, dict.fromkeys(task.classes, 0.01) | {name: 0.9})
        if name
        else ("flat", None, None)
    )
    span = start, start + task.window_seconds, None
    return Label("id", stream, "night", task.name, window, *span, *outcome, "m@1", 1.0, 1)


def recording(samples, time=None):
    return Recording("night", lambda: Signal.of(samples, 100, ["EEG"], ["uV"], time))


def timeline(task, names, time=None):
    made = Timeline(recording(np.zeros((1, 1)), time), task, "m@1")
    list(made.follow(label(task, window, name) for window, name in enumerate(names)))
    return made


def test_a_nights_figures():
    stages = ["W", "W", "N1", "N2", "W", None, "N3", "N3", "REM", "W", "W"]
    summary = overview(timeline(SLEEP, stages))
    expected = {
        "recorded_s": 330,
        "unlabelled_s": 30,
        "total_sleep_s": 150,
        "sleep_efficiency": 0.5,
        "sleep_latency_s": 60,
        "n3_latency_s": 120,
        "rem_latency_s": 180,
        "waso_s": 30,
    }
    assert {key: summary[key] for key in expected} == expected
    assert "total sleep time        0:02:30" in summary_text(summary)


def test_a_night_with_no_labels_claims_no_sleeplessness():
    summary = overview(timeline(SLEEP, [None, None]))
    assert summary["total_sleep_s"] is summary["sleep_efficiency"] is summary["waso_s"] is None


def test_overlapping_windows_count_each_second_once():
    seconds = overview(timeline(ACTIVITY, ["still"] * 3 + ["walking"] * 2))["seconds"]
    assert (seconds["still"], seconds["walking"]) == (4.48, 3.2)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(["seizure", "background", None]), st.integers(1, 12))),
    st.sampled_from(["seizure", "seizure-intracranial"]),
)
def test_the_summary_and_every_export_have_exactly_the_live_events(runs, name):
    task, debouncer = load_task(name), Debouncer()
    names = ["background"] + [each for each, count in runs for _ in range(count)]
    labels = [label(task, window, each) for window, each in enumerate(names)]
    events = list(filter(None, (debouncer.push(task, one) for one in labels)))
    ends = [event.start for event in events[1:]] + [labels[-1].end]
    live = [(e.start, end - e.start) for e, end in zip(events, ends) if e.state == "seizure"]  # noqa: B905
    made = timeline(task, names)
    summary = overview(made)
    found = [[(each["onset_s"], each["duration_s"]) for each in summary["seizures"]]]
    for write, column, word in (
        (lambda out, each: write_bids(out, each.bouts, each.model), "trial_type", "seizure"),
        (write_szcore, "eventType", "sz"),
    ):
        write(out := io.StringIO(), made)
        rows = csv.DictReader(io.StringIO(out.getvalue()), delimiter="\t")
        found.append([(float(r["onset"]), float(r["duration"])) for r in rows if r[column] == word])
    for spans in found:
        np.testing.assert_allclose(spans, live, atol=0.01)
    assert summary["seconds"]["seizure"] == pytest.approx(sum(s for _, s in live), abs=0.01)
    assert sum(summary["withheld_windows"].values()) == names.count(None)


def test_edf_annotations_keep_thousands_of_bouts_and_a_start_within_a_second(tmp_path):
    write_edf(
        path := tmp_path / "a.edf", timeline(SLEEP, ["W", "N2"] * 2000, UNIX_START + 0.394531)
    )
    np.testing.assert_allclose(mne.read_annotations(path).onset, 30 * np.arange(4000), atol=1e-3)
    assert EdfFile(path).time == pytest.approx(UNIX_START + 0.394531, abs=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_a_users_text_cannot_steer_a_terminal(format):
    stream, out = "a\x1b[2J\x9b\n\u202eb", io.StringIO()
    LabelWriter(out, format).write([label(SLEEP, 0, "W", stream)])
    assert all(line.isprintable() for line in out.getvalue().split("\n"))
    assert format != "jsonl" or json.loads(out.getvalue())["stream"] == stream


@pytest.mark.parametrize(
    ("stream", "shown"),
    [("=1+1", "'=1+1"), (" @a", "' @a"), ("-7", "'-7"), ("a;+b", "a;'+b"), ("bed-7", "bed-7")],
)
def test_a_users_text_stays_text_in_a_spreadsheet(stream, shown):
    LabelWriter(out := io.StringIO(), "csv").write([label(SLEEP, 0, "W", stream)])
    (row,) = csv.DictReader(io.StringIO(out.getvalue()))
    assert (row["stream"], json.loads(row["probabilities"])["W"]) == (shown, 0.9)


def test_the_spectrogram_has_each_rhythm_where_it_happened():
    t = np.arange(360_000) / 100
    wave = np.where(t < 1800, np.sin(2 * np.pi * 10 * t), np.sin(2 * np.pi * 2 * t))
    wave[(t > 900) & (t < 1000)] = np.nan
    read, edges_s = recording(wave[None]).signal.padded, np.linspace(0, 3600, 1201)
    bin_hz, decibels = spectrogram(read, 100, edges_s, frame_s=4, top_hz=30)
    assert (decibels[[100, 590, 610]].argmax(1) + 1) * bin_hz == pytest.approx([10, 10, 2])
    assert (10 ** (decibels[100] / 10)).sum() * bin_hz == pytest.approx(0.5, rel=0.01)
    assert np.isnan(decibels[315]).all()
