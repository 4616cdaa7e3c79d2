from physiostream.web.monitor.ward import FORGET_SECONDS, Ward
from support.records import label

NOW = 1_800_000_000.0


def ward_of(*labels, age=0.0, **options):
    ward = Ward({"seizure"}, **options)
    ward.add((record, NOW - age, 0) for record in labels)
    return ward


def column(ward, name, **query):
    return [row[name] for row in ward.overview(NOW, **query)["rows"]]


def test_trouble_comes_first_and_numbers_sort_as_numbers():
    ward = ward_of(
        label("bed-10"),
        label("bed-9"),
        label("x", state="flat"),
        label("y", 0, "seizure", task="seizure"),
    )
    ward.add([(label("w"), NOW - 600, 0)])
    assert column(ward, "stream") == ["y", "x", "w", "bed-9", "bed-10"]
    assert column(ward, "stream", offset=3, limit=1) == ["bed-9"]
    assert ward.overview(NOW)["counts"] == {"all": 5, "alarm": 1, "signal": 1, "stale": 1, "ok": 2}


def test_silent_stream_shows_no_label():
    (row,) = ward_of(label(), age=70).overview(NOW)["rows"]
    assert (row["status"], row["label"], row["confidence"], row["recent"]) == (
        "stale",
        None,
        None,
        [],
    )


def test_staleness_follows_the_window_length_and_not_the_labels_own_time():
    ward = ward_of(label("a", time=6e8), label("b", 0, "still", task="activity", time=NOW), age=40)
    assert column(ward, "stream", show="stale") == ["b"]


def test_long_gap_does_not_put_off_staleness():
    ward = ward_of(label(state="gap", windows=100, end=3000.0), age=70)
    assert column(ward, "status") == ["stale"]


def test_search_needs_every_word_and_ignores_case():
    ward = ward_of(label("Bed-1", 0, "REM"), label("bed-2"), label("cot-1", 0, "REM"))
    assert column(ward, "stream", search="rem BED") == ["Bed-1"]


def test_repeats_neither_rewind_nor_refresh_a_row():
    ward = ward_of(label(window=4), label(window=5, state="N3"), age=20)
    ward.add((label(window=number, state="W"), NOW, 0) for number in (4, 5))
    assert column(ward, "recent") == [["N2", "N3"]]
    assert column(ward, "age") == [20]


def test_recording_may_begin_again_under_its_old_name():
    timed = ward_of(label(window=5, time=100.0), label(window=2, state="W", time=9000.0))
    assert column(timed, "recent") == [["W"]]


def test_the_longest_silent_rows_make_room():
    ward = ward_of(label("a"), label("b"), label("a", 1), label("c"), max_rows=2)
    assert column(ward, "stream") == ["a", "c"]
    ward.forget(NOW + FORGET_SECONDS + 1)
    assert column(ward, "stream") == []
