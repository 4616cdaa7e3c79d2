"""`status`, `events`, `rejections` and `forget`."""

import json

import numpy as np
import pytest

from physiostream.model.bundle import load_bundle
from physiostream.stream.client import Client
from physiostream.stream.messages.records import Correction
from support.processes import run, take, wait_until, worker
from support.signals import chunk, simulated

pytestmark = pytest.mark.broker

NIGHT = chunk("sleep", simulated("sleep", 70))
PAST = ("--from-beginning", "--idle-exit", 1)


def test_one_command_says_why_a_stream_gets_no_labels(kafka):
    def status(stream):
        return run("status", stream, kafka=kafka).stdout

    with Client(kafka) as client:
        client.send("bed-7", NIGHT)
        client.flush()
        assert "No worker is running" in (said := status("bed-7")) and "wait in Kafka" in said
        with worker(kafka, "--partitions", 2):
            client.send("loose", chunk("sleep", np.zeros((1, 6000))))
            client.send("new", chunk("sleep", np.zeros((1, 500))))
            client.send("slow\x1b[2J", chunk("sleep", np.zeros((1, 500)), rate=50))
            wait_until(lambda: len(client.status().recordings) == 4 and client.status().workers)
            assert "Worker " in (said := status("bed-7")) and "2 ok" in said
            assert "the signal is flat" in status("loose")
            assert "5.0 s of samples, which is not yet a window" in status("new")
            assert "Nothing has come" in status("nobody")
    everything = run("status", kafka=kafka).stdout
    assert "rate too low" in everything and "bed-7" in everything and "\x1b" not in everything
    (state,) = json.loads(run("status", "bed-7", "--format", "json", kafka=kafka).stdout)[
        "recordings"
    ]
    assert (state["state"], state["taken"], state["windows"]) == ("open", 7000, 2)
    assert "slow\\x1b[2J" in run("rejections", *PAST, kafka=kafka).stdout.splitlines()[1]
    lines = run("events", "--stream", "loose", "--format", "jsonl", *PAST, kafka=kafka).stdout
    assert json.loads(lines)["state"] == "unknown"


def test_corrections_show_as_dormant_under_a_new_model_and_go_with_forget(kafka, tmp_path):
    load_bundle("sleep").changed(name="newer").save(tmp_path / "newer")
    with Client(kafka) as client:
        labels = client.labels()
        with worker(kafka, "--partitions", 2) as old:
            client.send("bed", NIGHT)
            take(labels, 2)
            for window in range(300):
                client.correct("pest", Correction("sleep", "none", window, "W"))
            assert client.correct("bed", Correction("sleep", "default", 0, "N1"), wait=20)
            wait_until(lambda: any(one.corrections for one in client.status("bed").recordings))
            assert old.stop() == 0
        assert client.status().workers == []
        with worker(kafka, "--model", tmp_path / "newer") as new:
            wait_until(lambda: client.status().workers)
            assert "1 sleep corrections are dormant" in run("status", "bed", kafka=kafka).stdout
            assert "deleted" in run("forget", "bed", kafka=kafka).stdout
            assert client.status("bed").recordings == []
            wait_until(lambda: new.metric("physiostream_streams") == 0)
            client.send("bed", NIGHT)
            (state,) = wait_until(lambda: client.status("bed").recordings)
            assert (state.taken, state.dropped, state.corrections) == (7000, {}, None)
