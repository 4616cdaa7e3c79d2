import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from physiostream.api import Client, classify
from support import processes
from support.processes import COMMAND, kafka_options, run, take, wait_until, worker
from support.recordings import ACTIVITY, IMU, SLEEP, simulated

pylsl = pytest.importorskip("pylsl", reason="needs the lsl extra")
pytestmark = pytest.mark.broker


@pytest.fixture
def env(tmp_path):
    """Keeps discovery to loopback, to ports of its own and to a session of its own."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = min(probe.getsockname()[1], 65_000)
    (settings := tmp_path / "lsl_api.cfg").write_text(
        f"[ports]\nIPv6 = disable\nMulticastPort = {port}\nBasePort = {port + 1}\nPortRange = 8\n"
        "[multicast]\nResolveScope = machine\nMachineAddresses = {127.0.0.1}\n"
        "ListenAddress = 127.0.0.1\n"
        f"[lab]\nKnownPeers = {{127.0.0.1}}\nSessionID = {uuid.uuid4().hex}\n[log]\nlevel = -2\n"
    )
    return os.environ | {"LSLAPICFG": str(settings)}


@pytest.fixture
def outlet(tmp_path, env):
    @contextmanager
    def outlet(name, kind, samples, rate, *channels, start=1000.0):
        np.save(path := tmp_path / f"{uuid.uuid4().hex}.npy", samples)
        script = Path(processes.__file__).with_name("outlet.py")
        line = [sys.executable, "-P", script, name, kind, path, str(rate), str(start), *channels]
        with subprocess.Popen(
            line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        ) as process:
            try:
                assert process.stdout.readline().strip() == b"ready"
                yield
            finally:
                process.kill()

    return outlet


@contextmanager
def bridge(kafka, env, *words):
    with subprocess.Popen([*COMMAND, "lsl", *kafka_options(kafka), *words], env=env) as process:
        try:
            yield
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()


def test_devices_are_labelled_through_a_dropout_and_a_restart(kafka, env, outlet):
    eeg, motion = simulated(SLEEP, 180), simulated(ACTIVITY, 10) * 9.80665
    eeg[:, 3500:5500] = eeg[:, 9000:12_000] = np.nan
    before, after = np.vstack([eeg * 2, eeg, eeg * 3])[:, :9000], np.vstack([eeg] * 3)[:, 12_000:]
    muse = ("TP9:microvolts", "AF8:microvolts", "Right AUX:microvolts")
    start, began, got = pylsl.local_clock(), time.time(), {"sleep": [], "activity": []}
    with worker(kafka), Client(kafka) as client, bridge(kafka, env):
        labels = client.labels()

        def arrived(sleep, activity):
            for label in labels.poll(0.1):
                got[label.task].append(label)
            return len(got["sleep"]) >= sleep and len(got["activity"]) >= activity

        with (
            outlet("Muse", "EEG", before, 100, *muse, start=start),
            outlet("Muse", "ACC", motion, 50, "X:m/s^2", "Y:m/s^2", "Z:m/s^2", start=began),
        ):
            wait_until(lambda: arrived(3, 6))
        with outlet("Muse", "EEG", after, 100, *muse, start=start + 120):
            wait_until(lambda: arrived(6, 6))
    expected = classify(eeg, "sleep", rate=100, unit="uV")
    assert [label.status for label in got["sleep"]] == ["ok", "gap", "ok", "gap", "ok", "ok"]
    assert [label.label for label in got["sleep"]] == expected.labels
    assert got["sleep"][-1].probabilities == pytest.approx(expected[-1].probabilities, abs=1e-4)
    assert got["sleep"][-1].time == pytest.approx(began + 180, abs=0.1)
    assert {(label.stream, label.recording) for label in got["sleep"]} == {
        ("Muse-serial7", got["sleep"][0].recording)
    }
    assert got["activity"][0].time == pytest.approx(began, abs=90), "Unix stamps are understood"
    assert [label.label for label in got["activity"]] == classify(
        motion, "activity", rate=50
    ).labels


def test_a_gyroscopes_outlet_is_joined_and_openbcis_spectra_are_not_eeg(kafka, env, outlet):
    motion, start = simulated(IMU, 10), pylsl.local_clock()
    with (
        worker(kafka),
        Client(kafka) as client,
        outlet("Muse", "ACC", motion[:3], 50, "X:g", "Y:g", "Z:g", start=start),
        outlet("Muse", "GYRO", np.degrees(motion[3:]), 50, "X:dps", "Y:dps", "Z:dps", start=start),
        outlet("obci_eeg2", "EEG", np.tile(simulated(SLEEP, 10), (5, 1)), 100, *["band:uV"] * 5),
    ):
        labels = client.labels()
        with bridge(kafka, env, "--task", "activity-imu", "--task", "seizure"):
            got = take(labels, 6)
    expected = classify(motion, "activity-imu", rate=50, unit="g,rad/s")
    assert {label.stream for label in got} == {"Muse-serial7"}
    assert got[5].probabilities == pytest.approx(expected[5].probabilities, abs=1e-2)


def test_what_a_stream_does_not_say_is_asked_for(kafka, env, outlet):
    with (
        outlet("obci", "EEG", np.zeros((2, 1)), 250),
        outlet("other", "EEG", np.zeros((1, 1)), 250),
    ):
        assert "obci: EEG, 2 channels at 250 Hz" in run("lsl", "--list", env=env).stdout
        for words, cure in (
            (["--name", "obci"], "--channel"),
            (["--name", "obci", "--channel", "2"], "give --unit"),
            (["--stream", "bed-7"], "add --name"),
        ):
            done = run("lsl", *words, kafka=kafka, env=env, check=False, timeout=30)
            assert (done.returncode, cure in done.stderr) == (1, True), done.stderr
