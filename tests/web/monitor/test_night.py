"""What the page says of simulated beds that a real worker labels."""

import threading
import time

import numpy as np
import orjson
import pytest
import requests
from confluent_kafka import OFFSET_END
from playwright.sync_api import expect

from physiostream.stream.client import Client
from physiostream.stream.messages.records import Correction
from physiostream.web.gateway.sensor_logger import chunk_of_push
from physiostream.web.monitor import follow, watch
from physiostream.web.monitor.server import serve
from support.admin import delete_before
from support.beds import CALM, SEIZURE, row_of, send, wait_for_ink
from support.gateway import pushes
from support.processes import take, wait_until, worker
from support.records import Publisher, eeg
from support.signals import chunk, chunks, simulated

pytestmark = pytest.mark.browser
NIGHT = simulated("sleep", 2400)


def held(url, **query):
    def ask():
        answer = requests.get(f"{url}api/stream", query, timeout=20)
        waiting = not answer.ok or "Waiting" in answer.json().get("noTrace", "")
        return not waiting and answer.json()["label"] and answer.json()

    return wait_until(ask, 30)


def test_late_labels_have_their_true_age_and_no_worker_is_a_banner(kafka, page, url):
    page.goto(url)
    with Client(kafka) as client:
        send(client, "bed-1", "seizure", SEIZURE[:, :900])
        sent = time.monotonic()
        expect(page.locator("#banner")).to_contain_text("No labels are arriving")
        expect(page.locator("#connection")).to_have_text("No labels")
    with worker(kafka, "--partitions", 1):
        waited, row = time.monotonic() - sent, row_of(page, "bed-1")
        expect(page.locator("#connection")).to_have_text("Live")
        expect(row).to_be_visible()
        assert int(row.locator("> :last-child").inner_text().split()[0]) >= waited - 2 > 3
        expect(row).to_contain_text("Silent")
        expect(row).to_contain_text("ago, not seen")
    expect(page.locator("#banner")).to_contain_text("No labels are arriving")


def test_an_upload_does_not_hide_a_live_seizure(page, ward):
    client, url = ward
    page.goto(f"{url}#search=uploading")
    send(client, "uploading", "seizure", SEIZURE, recording="live")
    expect(row_of(page, "uploading").locator(".chip")).to_have_text("seizure")
    labels = client.labels("uploading")
    send(client, "uploading", "seizure", CALM, began=time.time() - 86_400, recording="yesterday")
    take(labels, 27)
    row_of(page, "uploading").click()
    expect(page.locator("#recordings option")).to_have_count(2)
    expect(page.locator("#current-label")).to_have_text("seizure")
    expect(page.locator("#montage .leading").first).to_contain_text("E")


def test_ended_silent_and_rejected_differ_and_outlast_a_restart(page, ward, monkeypatch):
    client, url = ward
    for number in range(4):
        send(client, f"four-{number}", "seizure", CALM[:, :500], end=number < 3)
    client.send("four-bad", eeg(np.ones(50), rate=50))
    wanted = ["Rejectedrate too low", "four-3seizure—Silent", "Ended", "Ended", "Ended"]
    page.goto(f"{url}#search=four-")
    expect(page.locator("#rows .row")).to_contain_text(wanted)
    monkeypatch.setitem(follow.BACK, "labels", 0)
    with serve(client.kafka) as again:
        page.goto(f"{again}#search=four-")
        expect(page.locator("#rows .row")).to_contain_text([wanted[0], "four-3"])
        expect(page.get_by_text("Ended", exact=True)).to_have_count(3)
        client.forget("four-3")
        expect(page.locator("#rows .row")).to_have_count(4)


def test_a_seizure_inside_a_long_chunk_is_raised_and_leaves_a_trace_until_seen(page, ward):
    client, url = ward
    began, row = time.time() - 15, row_of(page, "long-chunks")
    page.goto(f"{url}#search=long-chunks")
    inside = np.hstack([CALM[:, :1500], SEIZURE[:, :900], CALM])
    send(client, "long-chunks", "seizure", inside[:, :1500], size=1500, began=began)
    expect(row).to_contain_text("background")
    expect(row.locator("> :last-child")).to_have_text("13 s")
    expect(row).to_contain_text("Good")
    send(client, "long-chunks", "seizure", inside[:, 1500:4500], size=3000, start=1500, began=began)
    expect(page.locator("#alarms")).to_contain_text("long-chunks")
    expect(row.locator("> :last-child")).to_have_text("1 s")
    send(client, "long-chunks", "seizure", inside[:, 4500:], size=900, start=4500, began=began)
    expect(row).to_contain_text("not seen")
    row.click()
    page.get_by_role("link", name="Go to it").click()
    expect(page.locator("#probabilities .chosen")).to_contain_text("seizure")
    page.get_by_role("button", name="Mark as seen").click()
    expect(page.locator("#unseen")).to_be_hidden()
    with serve(client.kafka) as again:
        page.goto(f"{again}#search=long-chunks")
        expect(row).to_contain_text("background")
        expect(row).not_to_contain_text("not seen")


def test_a_restart_is_marked_and_earlier_corrections_can_be_undone(page, ward):
    client, url = ward
    send(client, "rebooting", "sleep", NIGHT[:, :15_000], size=3000, began=1.7e9)
    page.goto(f"{url}#stream=rebooting&task=sleep&window=2")
    page.get_by_role("button", name="REM", exact=True).click()
    expect(page.locator("#outcome")).to_contain_text("REM · In force")
    expect(page.locator("#evidence .atom").first).to_be_visible()
    for chart in ("trace", "timeline", "spectrogram"):
        wait_for_ink(page, chart)
    send(client, "rebooting", "sleep", NIGHT[:, 30_000:36_000], size=3000, began=1.7e9 + 200)
    expect(page.locator("#recordings option").first).to_contain_text("after a restart")
    expect(page.locator("#window-name")).to_have_text("Window 2")
    page.get_by_role("button", name="Live").click()
    expect(page.locator("#restart")).to_contain_text("restarted")
    expect(page.locator("#corrections")).to_contain_text("window 2 of defaultIn force")
    page.locator("#corrections").get_by_role("button", name="Undo").click()
    expect(page.locator("#corrections")).to_be_empty()
    page.get_by_role("link", name="Open the one before").click()
    expect(page.locator("#summary")).to_contain_text("TIB2.5")


def test_corrections_are_pending_then_in_force_or_dropped(kafka, page, url):
    with Client(kafka) as client:
        with worker(kafka, "--partitions", 1) as running:
            labels = client.labels()
            send(client, "bed-1", "sleep", NIGHT, size=30_000)
            take(labels, 80)
            running.stop()
        page.goto(f"{url}#stream=bed-1&task=sleep&window=0")
        page.get_by_role("button", name="N1", exact=True).click()
        expect(page.locator("#outcome")).to_contain_text("Pending")
        for window in (*range(1, 70), 999):
            client.correct("bed-1", Correction("sleep", "default", window, "N1"))
    listed = page.locator("#corrections .entry")
    expect(listed.filter(has_text="Pending")).to_have_count(71)
    with worker(kafka):
        expect(page.locator("#outcome")).to_contain_text("Dropped", timeout=60_000)
        for fate, count in (("In force", 64), ("Dropped", 6), ("Rejected: window", 1)):
            expect(listed.filter(has_text=fate)).to_have_count(count)


def test_a_held_window_outlasts_a_hidden_tab(page, ward, monkeypatch):
    client, url = ward
    send(client, "hidden", "sleep", NIGHT[:, :15_000], size=3000)
    page.goto(f"{url}#stream=hidden&task=sleep")
    expect(page.locator("#window-name")).to_have_text("Window 4")
    page.keyboard.press("ArrowLeft")
    hide = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    expect(page.locator("#window-name")).to_have_text("Window 3")
    page.evaluate(hide, True)
    with monkeypatch.context() as patch:
        patch.setattr(watch, "IDLE_SECONDS", 0.5)
        wait_until(lambda: all(each.name != "monitor-watch" for each in threading.enumerate()))
    send(client, "hidden", "sleep", NIGHT[:, 15_000:18_000], size=3000, start=15_000)
    page.evaluate(hide, False)
    expect(page.locator("#summary")).to_contain_text("TIB3")
    expect(page.locator("#window-name")).to_have_text("Window 3")


def test_a_held_window_shows_the_very_samples_that_the_model_read(ward):
    client, url = ward
    pieces = chunks("sleep", NIGHT[:, :12_000], 30, channels=["Cz"])
    other = {"channels": ["ECG", "C4-M1"], "unit": "mV"}
    moved = chunks(
        "sleep", NIGHT[[0, 0], 12_000:15_000] * [[0], [1e-3]], 500, start=12_000, **other
    )
    # One comes late and in time, and one only after its window was labelled.
    for piece in (
        *pieces[:10],
        *pieces[11:50],
        pieces[10],
        *pieces[50:120],
        *pieces[121:],
        pieces[120],
    ):
        client.send("late", piece)
    for piece in moved:
        client.send("late", piece)
    for number in range(2000):
        client.send("neighbour", eeg([0], number), topic="eeg")
    wait_until(lambda: held(url, stream="late", task="sleep")["label"]["window"] == 4)
    first, second, last = (
        held(url, stream="late", task="sleep", window=n)["trace"] for n in (0, 1, 4)
    )
    wanted = NIGHT.copy()
    wanted[:, 3600:3630] = np.nan
    for trace, start, channel in ((first, 0, "Cz"), (second, 3000, "Cz"), (last, 12_000, "C4-M1")):
        np.testing.assert_allclose(
            np.array(trace["samples"], float), wanted[:, start : start + 3000], atol=1e-3
        )
        assert trace["channels"] == [channel]


def test_samples_are_found_past_a_wrap_or_a_restart_and_from_stamps(ward):
    client, url = ward
    for piece in chunks("sleep", NIGHT[:, :90_000], 1000):
        piece.index %= 2**16
        client.send("wrapping", piece)
    for start in (0, 60_000):
        send(client, "twice", "sleep", NIGHT[:, start : start + 6000], size=1000)
    walk = simulated("activity", 20)
    for push in pushes(walk, time.time(), "android", rate=50, batch=25):
        Publisher(client.kafka).put(
            "accel", "phone", chunk_of_push(orjson.dumps(push, option=orjson.OPT_SERIALIZE_NUMPY))
        )
    wait_until(
        lambda: (
            sum(
                each.windows
                for each in client.status().recordings
                if each.stream in ("wrapping", "twice", "phone")
            )
            >= 48
        )
    )
    for query, start in (
        ({"stream": "wrapping", "window": 25}, 75_000),
        ({"stream": "twice", "recording": "default", "window": 1}, 3000),
        ({"stream": "twice", "recording": "default~1", "window": 1}, 63_000),
    ):
        answer = held(url, task="sleep", **query)
        assert "trace" in answer, (query, answer["noTrace"])
        np.testing.assert_allclose(
            answer["trace"]["samples"],
            NIGHT[:, start : start + 3000],
            atol=1e-3,
            err_msg=str(query),
        )
    trace = held(url, stream="phone", task="activity", window=0)["trace"]
    first = round(50 * trace["start"])
    assert np.corrcoef(trace["samples"][0], walk[0, first : first + 500])[0, 1] > 0.95


def test_samples_that_kafka_has_deleted_are_explained(page, ward):
    client, url = ward
    send(client, "deleted", "sleep", NIGHT[:, :3000], size=3000)
    held(url, stream="deleted", task="sleep")
    if client.kafka.check():
        for _ in range(8):
            client.send(
                "deleted", chunk("sleep", np.zeros((1, 200_000)), recording="x", tasks=["none"])
            )
        client.flush()
    else:
        delete_before(client.kafka, "eeg", 0, OFFSET_END)
    page.goto(f"{url}#stream=deleted&task=sleep&window=0")
    expect(page.locator("#trace")).to_contain_text("Kafka has deleted these samples")


def test_dropped_channels_are_marked(page, ward):
    client, url = ward
    send(client, "loose", "seizure", CALM * (np.arange(8) != 5)[:, None])
    page.goto(f"{url}#stream=loose&task=seizure")
    expect(page.locator("#montage .dropped")).to_have_text("E6 dropped: flat")
    expect(page.locator("#montage > span")).to_have_count(8)
    wait_for_ink(page, "trace")
