from dataclasses import replace

import msgspec

from physiostream.model.manifest import load_task
from physiostream.stream.kafka.repeats import Repeats
from physiostream.stream.labelling.events import Debouncer
from physiostream.stream.messages.records import Label


def record(window, name="N2", time=None, windows=1):
    where = f"s/r/sleep/{window}", "s", "r", "sleep", window, 30.0 * window, 30.0 * window + 30
    return Label(*where, time, "ok" if name else "gap", name, None, "m", 1.0, 1, windows)


def events(names, **changes):
    task, debouncer = replace(load_task("sleep"), **{"debounce": 2} | changes), Debouncer()
    found = (debouncer.push(task, record(n, name)) for n, name in enumerate(names))
    return [(e.previous, e.state, e.start, e.window) for e in found if e]


def test_a_change_counts_once_it_has_lasted():
    assert events(["N2", "N2", "REM", "N2", "REM", "W", "REM", "REM", "REM"]) == [
        (None, "N2", 0, 1),
        ("N2", "REM", 180, 7),
    ]


def test_a_lost_signal_ends_the_last_state():
    assert events(["W", "W", None, "W", None, None])[1:] == [("W", "unknown", 120, 5)]


def test_an_alarm_begins_and_ends_though_every_fifth_window_is_withheld():
    names = [*["W"] * 5, *(["REM"] * 4 + [None]) * 3, *(["W"] * 4 + [None]) * 3]
    states = [state for _, state, *_ in events(names, alarm="REM", debounce=5)]
    assert states[:2] == ["W", "REM"] and "REM" not in states[2:] and states[2:]


def test_an_alarm_outlasts_a_lull_and_ends_where_a_longer_one_began():
    names = ["REM", "REM", "W", None, "W", "REM", "W", "N1", "W", "N1"]
    assert events(names, alarm="REM", release=4) == [(None, "REM", 0, 1), ("REM", "N1", 180, 9)]


def test_repeats_are_dropped_but_a_reused_name_is_not():
    repeats = Repeats()
    sent = [record(0, time=30), record(1, None, 120, windows=3), record(0, time=30)]
    sent += [record(3, time=120), record(4, time=150), record(0, time=90_030)]
    assert [repeats.is_repeat(one) for one in sent] == [False, False, True, True, False, False]


def test_a_label_names_its_format_version_and_keeps_its_nulls():
    fields = msgspec.json.decode(msgspec.json.encode(record(0, None)))
    assert (fields["version"], fields["label"], fields["probabilities"]) == (1, None, None)
