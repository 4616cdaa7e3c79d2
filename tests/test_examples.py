import asyncio
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pytest

from physiostream.stream.client import Client
from support.processes import take, wait_until, worker
from support.records import Publisher, label

ROOT = Path(__file__).parents[1]


def example(name):
    return runpy.run_path(ROOT / "examples" / name)


@pytest.mark.parametrize(
    ("stages", "age", "reason", "minute"),
    [
        (["REM"] * 90, 0, "you are in REM", 15),
        (["N3"] * 50 + ["N1"] * 40, 0, "you are in N1", 25),
        (["REM"] * 90, 600, "the deadline came", 45),
        (["REM"] * 20 + ["N3", "N3", "W", "flat"] * 17, 0, "the deadline came", 45),
    ],
)
def test_the_alarm_rings_early_in_light_sleep_whenever_that_began(stages, age, reason, minute):
    due = {30 * n: label("bed", n, stage, time=30 * n - age) for n, stage in enumerate(stages)}
    seconds = []

    def poll(_):
        return [due[seconds[-1]]] if seconds[-1] in due else []

    def clock():
        seconds.append(len(seconds))
        return seconds[-1]

    assert example("smart_alarm.py")["wait_for_moment"](poll, 45 * 60, clock) == reason
    assert seconds[-1] == pytest.approx(60 * minute, abs=40)


def test_the_closed_loop_cues_only_in_unbroken_deep_sleep():
    stages, cues, sent = ["N2"] + ["N3"] * 6 + ["flat"] + ["N3"] * 4 + [None] + ["N3"] * 5, [], []

    async def labels():
        for window, stage in enumerate(stages):
            if stage:
                sent.append(window)
                yield msgspec.structs.replace(label("bed", window, stage), task="sleep-fast")

    loop = example("closed_loop.py")["stimulate_in_n3"]
    asyncio.run(loop(labels(), lambda: cues.append(sent[-1])))
    assert cues == [5, 6, 17]


@pytest.mark.broker
def test_a_faust_agent_of_ones_own_counts_each_label_once(kafka):
    with Client(kafka) as client:
        client.labels()
    walk = [label("ann", n, "walking", task="activity") for n in range(50)]
    other = [label("ann", 0, "walking", task="activity", recording=str(n)) for n in range(44)]
    Publisher(kafka).labels([*walk, *walk, *walk, label("ann"), *other])
    env = {"PHYSIOSTREAM_BROKER": kafka.broker, "PHYSIOSTREAM_TOPIC_PREFIX": kafka.prefix}
    line = [sys.executable, "-P", ROOT / "examples/faust_agent.py"]
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(
            line, stdout=subprocess.PIPE, text=True, env=os.environ | env, cwd=folder
        ) as agent,
    ):
        try:
            lines = [agent.stdout.readline() for _ in range(2)]
            Publisher(kafka).labels(
                label("ann", n, "walking", task="activity", recording="c") for n in range(47)
            )
            # Faust puts a terminal's control codes before the first line.
            assert [each[each.index("'") :] for each in (*lines, agent.stdout.readline())] == [
                f"'ann' has walked {n} min\n" for n in (1, 2, 3)
            ]
        finally:
            agent.kill()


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
