import itertools
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from physiostream.stream.client import Client
from physiostream.stream.messages.records import Event
from support.processes import take, wait_until, worker

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("state", "age", "minutes_left", "reason"),
    [
        ("REM", 5, 10, "REM began"),
        ("REM", 600, 10, "the deadline came"),
        ("REM", 5, 45, "the deadline came"),
        ("N3", 5, 10, "the deadline came"),
    ],
)
def test_the_alarm_rings_early_only_for_fresh_light_sleep(state, age, minutes_left, reason):
    wait_for_moment = runpy.run_path(ROOT / "examples/smart_alarm.py")["wait_for_moment"]
    events = iter([[Event("id", "bed", "night", "sleep", 9, state, "N2", 0, -age, 1)]])
    clock = itertools.count().__next__
    assert wait_for_moment(lambda _: next(events, []), 60 * minutes_left, clock) == reason


@pytest.mark.broker
def test_the_readmes_programs_publish_and_subscribe(kafka, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    subscribe, publish = (
        next(b for b in blocks if word in b) for word in (".labels(", ".publisher(")
    )
    monkeypatch.setenv("PHYSIOSTREAM_BROKER", kafka.broker)
    monkeypatch.setenv("PHYSIOSTREAM_TOPIC_PREFIX", kafka.prefix)
    with worker(kafka, "--partitions", 1), Client(kafka) as client:
        labels = client.labels()
        subprocess.run([sys.executable, "-P", "-c", publish], check=True, timeout=60)
        first = take(labels, 4)[0]
    line = [sys.executable, "-P", "-u", "-c", subscribe]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as listener:
        try:
            assert first.status == "ok"
            assert wait_until(listener.stdout.readline).split()[:3] == ["bed-7", "0", first.label]
        finally:
            listener.kill()
