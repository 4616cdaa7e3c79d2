from physiostream.stream.messages.records import Event, RecordingState, Seen
from physiostream.web.monitor.ward import Screen, Ward
from support.records import TASKS, label

NOW = 1.8e9


def ward_of(*labels, age=0, **options):
    ward = Ward(TASKS, **options)
    for each in labels:
        ward.add_label(each, NOW - age, NOW, 0)
    return ward


def shown(ward, field, after=0):
    return [row[field] for row in ward.overview(NOW + after, Screen())["rows"]]


def test_trouble_comes_first_and_numbers_sort_as_numbers():
    alarm = label("bed-30", state="seizure", task="seizure")
    ward = ward_of(label("bed-10"), label("bed-9"), label("bed-20", state="flat"), alarm)
    assert shown(ward, "stream") == ["bed-30", "bed-20", "bed-9", "bed-10"]


def test_age_counts_from_the_chunk_and_a_silent_stream_shows_no_label():
    assert shown(ward_of(label(time=1e9), age=60), "label") == ["N2"]
    ward = ward_of(label(), age=70)
    assert [shown(ward, each) for each in ("age", "label", "status")] == [[70], [None], ["silent"]]


def test_a_long_gap_does_not_put_off_silence():
    assert shown(ward_of(label(state="gap", windows=1000, end=30_000)), "status", 70) == ["silent"]


def test_repeats_neither_rewind_nor_refresh_a_row():
    ward = ward_of(label(), label(window=1, state="W"), age=40)
    ward.add_label(label(), NOW, NOW, 0)
    assert (shown(ward, "label"), shown(ward, "age")) == (["W"], [40])


def test_a_recording_may_begin_again_under_its_old_name():
    ward = ward_of(label(window=7, time=NOW - 9), label(window=0, state="W", time=NOW))
    assert shown(ward, "recent") == [["W"]]


def test_a_replay_takes_the_row_once_the_live_recording_has_ended():
    ward = ward_of(label(time=NOW), label(state="W", recording="old", time=1e9))
    assert shown(ward, "recording") == ["night"]
    about = {"stream": "bed-1", "task": "sleep", "last_seen": NOW, "dropped": {}}
    ward.add_state(RecordingState(recording="night", state="ended", windows=1, **about))
    assert shown(ward, "status") == ["ended"]
    ward.add_label(label(window=1, state="W", recording="old", time=1e9 + 30), NOW + 1, NOW + 1, 0)
    assert (shown(ward, "label", 2), shown(ward, "recorded", 2)) == (["W"], [1e9 + 30])


def test_falling_silent_in_a_seizure_is_news_also_after_the_seizure_was_seen():
    ward = ward_of(label(state="seizure", task="seizure"))
    ward.add_event(Event("id", "bed-1", "night", "seizure", 0, "seizure", None, 0, None, 1), NOW)
    ward.add_seen(Seen("bed-1", "seizure", NOW, 1))
    ward.add_label(label(window=1, state="seizure", task="seizure"), NOW + 1, NOW + 1, 0)
    assert (shown(ward, "condition", 2), shown(ward, "unseen", 2)) == (["alarm"], [None])
    assert shown(ward, "condition", 3 * 86_400) == ["unseen"]


def test_the_longest_silent_rows_make_room():
    ward = ward_of(label("a"), label("b"), label("a", 1), label("c"), max_rows=2)
    assert shown(ward, "stream") == ["a", "c"]
