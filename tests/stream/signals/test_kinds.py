"""A new kind of signal is one module, and nothing else has to know of it."""

import json
import os

import pytest

from physiostream.model.errors import UserError
from physiostream.model.task import Task
from physiostream.stream.signals.kinds import kind_of
from support.bundles import random_bundle
from support.processes import run, wait_until, worker

# Simulated air flow, with a check of its own.
BREATH = """
import numpy as np
from physiostream.stream.signals.kind import Kind, Unit
from physiostream.stream.signals.quality import Inspection
from physiostream.stream.signals.simulation import Simulation

def scene(rng, number, t):
    return rng.normal(size=(1, len(t)))

KIND = Kind(
    topic="breath",
    default_task="breathing",
    units={"l/s": Unit("flow", 1), "l/min": Unit("flow", 1 / 60)},
    checks="tidal",
    inspect=lambda samples, *_: Inspection([("clipped", np.abs(samples).max((1, 2)) > 50)]),
    simulate=lambda task: Simulation(
        rate=25, channels=("nose",), units=("l/s",), scene_seconds=8, scene=scene
    ),
)
"""
# This does for each process what putting the module into the package's folder would do.
HOOK = """
import os, physiostream.stream.signals.kinds as kinds
kinds.__path__.append(os.path.join(os.path.dirname(__file__), "kinds"))
"""
TASK = Task(
    "breathing", "breath", ("breath",), ("l/s",), 25, 25, 100, 100, (*"abc",), checks="tidal"
)


@pytest.mark.broker
def test_a_made_up_kind_is_read_replayed_checked_and_served(kafka, tmp_path):
    (tmp_path / "kinds").mkdir()
    (tmp_path / "kinds" / "breath.py").write_text(BREATH)
    (tmp_path / "sitecustomize.py").write_text(HOOK)
    random_bundle(TASK).save(model := tmp_path / "model")
    flow = [n * 37 % 101 * (1 if n < 200 else 100) for n in range(300)]
    rows = [f"{n / 25},{value}" for n, value in enumerate(flow)]
    (source := tmp_path / "nap.csv").write_text("\n".join(["time,nose (l/min)", *rows]))
    env, jsonl = os.environ | {"PYTHONPATH": str(tmp_path)}, ("--format", "jsonl")

    def outline(done):
        return [(one["status"], one["label"]) for one in map(json.loads, done.stdout.splitlines())]

    offline = outline(run("classify", source, "--model", model, *jsonl, env=env))
    assert [status for status, _ in offline] == ["ok", "ok", "clipped"]
    with worker(kafka, "--model", model, "--partitions", 1, env=env):
        run("replay", source, "--model", model, "--speed", "max", kafka=kafka, env=env)
        words = "labels", "--from-beginning", "--idle-exit", 0.5, *jsonl
        wait_until(lambda: outline(run(*words, kafka=kafka)) == offline)


def test_a_task_of_no_known_kind_is_refused():
    with pytest.raises(UserError, match="topic must be eeg or accel"):
        kind_of(TASK)
