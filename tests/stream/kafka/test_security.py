"""TLS and SASL through the real commands, on Apache Kafka."""

import itertools
import json
import os
import subprocess

import edfio
import numpy as np
import pytest
import requests

from physiostream.model.manifest import load_task
from physiostream.replay.simulator import simulate
from physiostream.stream.kafka.settings import Kafka
from support.apache import USERNAME, ApacheKafka, make_certificate
from support.processes import COMMAND, kafka_options, run, wait_until, worker

pytestmark = pytest.mark.kafka

WRONG_PASSWORD = "not-the-password"
EPOCHS = 4


@pytest.fixture(scope="module")
def apache(tmp_path_factory):
    with ApacheKafka(tmp_path_factory.mktemp("secure"), secure=True) as node:
        yield node
        node.kill()


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    task = load_task("sleep")
    chunks = itertools.islice(simulate(task).chunks(task, seconds=30), EPOCHS)
    samples = np.concatenate([chunk.samples[0] for chunk in chunks]).astype(float)
    path = tmp_path_factory.mktemp("night") / "night.edf"
    edfio.Edf([edfio.EdfSignal(samples, 100, label="Fpz-Cz", physical_dimension="uV")]).write(path)
    return path


def environment(apache, listener, mechanism="", **changes):
    settings = {}
    if "TLS" in listener:
        settings |= {"TLS": "1", "TLS_CA": apache.certificate}
    if listener == "MTLS":
        settings |= {"TLS_CERT": apache.certificate, "TLS_KEY": apache.key}
    if mechanism:
        settings |= {"SASL_MECHANISM": mechanism, "SASL_USERNAME": USERNAME}
    if mechanism == "PLAIN":
        settings["SASL_PASSWORD"] = apache.password_file.read_text()
    elif mechanism:
        settings["SASL_PASSWORD_FILE"] = apache.password_file
    return os.environ | {f"PHYSIOSTREAM_{k}": str(v) for k, v in (settings | changes).items()}


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("MTLS", ""),
        ("SASL", "SCRAM-SHA-256"),
        ("SASLTLS", "PLAIN"),
        ("SASLTLS", "SCRAM-SHA-512"),
    ],
)
def test_every_command_signs_in(apache, night, listener, mechanism):
    kafka = Kafka(apache.addresses[listener], f"{listener}-{mechanism}.")
    signed_in = {"kafka": kafka, "env": environment(apache, listener, mechanism)}
    with worker(kafka, "--partitions", 1, env=signed_in["env"]) as running:
        run("replay", night, "--task", "sleep", "--speed", "max", **signed_in)
        words = "labels", "--from-beginning", "--idle-exit", 1, "--format", "jsonl"

        def all_labels():
            lines = run(*words, **signed_in).stdout.splitlines()
            return len(lines) == EPOCHS and [json.loads(line) for line in lines]

        labels = wait_until(all_labels)
        assert "Accepted" in run("feedback", labels[1]["id"], "--label", "N3", **signed_in).stderr
        assert apache.password_file.read_text() not in running.log

        line = [*COMMAND, "monitor", "--port", "0", *kafka_options(kafka)]
        with subprocess.Popen(
            line, stdout=subprocess.PIPE, text=True, env=signed_in["env"]
        ) as monitor:
            try:
                address = f"{monitor.stdout.readline().strip()}api/review"
                query = {"stream": labels[0]["stream"], "task": "sleep"}
                wait_until(lambda: "in force" in requests.get(address, query).text)
            finally:
                monitor.terminate()
    assert monitor.returncode == 0


def refusal(apache, listener, env, *words):
    done = run(*words, kafka=Kafka(apache.addresses[listener]), env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.count("\n") == 1, done.stderr
    assert WRONG_PASSWORD not in done.stderr
    assert apache.password_file.read_text() not in done.stderr
    return done.stderr


@pytest.mark.parametrize("command", ["worker", "replay", "labels", "feedback", "monitor"])
def test_wrong_password_is_one_line_without_the_secret(apache, night, command):
    words = {"replay": [night, "--task", "sleep"], "feedback": ["a/b/sleep/1", "--label", "W"]}
    env = environment(apache, "SASLTLS", "PLAIN", SASL_PASSWORD=WRONG_PASSWORD)
    assert "password" in refusal(apache, "SASLTLS", env, command, *words.get(command, ()))


def test_wrong_scram_password_is_refused(apache, tmp_path):
    (tmp_path / "password").write_text(WRONG_PASSWORD)
    env = environment(apache, "SASL", "SCRAM-SHA-512", SASL_PASSWORD_FILE=tmp_path / "password")
    assert "credentials" in refusal(apache, "SASL", env, "labels")


def test_tls_needs_no_client_certificate_unless_the_broker_asks(apache):
    env = environment(apache, "TLS")
    run("labels", "--idle-exit", 0.1, kafka=Kafka(apache.addresses["TLS"]), env=env)
    assert "TLS" in refusal(apache, "MTLS", env, "labels")


@pytest.mark.parametrize("command", ["worker", "labels"])
@pytest.mark.parametrize("authority", ["another", "the system's"])
def test_untrusted_certificate_is_one_line(apache, tmp_path, command, authority):
    other = tmp_path / "other.pem"
    make_certificate(other, tmp_path / "other.key")
    env = environment(apache, "SASLTLS", "PLAIN", TLS_CA=other if authority == "another" else "")
    assert "certificate" in refusal(apache, "SASLTLS", env, command)


@pytest.mark.parametrize("listener", ["TLS", "SASL"])
def test_no_settings_against_a_secured_broker_points_to_them(apache, listener):
    assert "SASL" in refusal(apache, listener, dict(os.environ), "labels")
