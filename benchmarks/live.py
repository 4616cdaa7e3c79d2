"""The worker on Apache Kafka: capacity beside the peers, latency, memory and the hard cases."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Thread

import numpy as np
import psutil
from load import Load, fill, stream_live
from table import Row, row

from physiostream.stream.client import Client
from physiostream.stream.kafka.hashing import murmur2_partition
from physiostream.stream.kafka.reader import Reader
from physiostream.stream.kafka.settings import NO_SECURITY, Kafka
from physiostream.stream.kafka.topics import PARTITIONS, SETTINGS, create_topics
from physiostream.stream.kafka.writer import Writer
from physiostream.stream.messages.chunk import encode_binary
from physiostream.stream.messages.records import Correction
from support.devices import far_steps, send_compressed, zeros_backlog
from support.processes import COMMAND, kafka_options, take, wait_until, worker
from support.signals import chunk, chunks, simulated

PEERS = Path(__file__).parent / "peers"
RELEASE = "4bfe568"
SLEEP, ACTIVITY = Load("sleep", 20_000), Load("activity", 3000)
BEDS = Load("seizure", 200, rate=256, channels=19)


def fresh(broker: str) -> Kafka:
    kafka = Kafka(broker, f"b{uuid.uuid4().hex[:6]}.", NO_SECURITY)
    create_topics(kafka, SETTINGS)
    return kafka


def cpu_seconds(process: subprocess.Popen) -> float:
    times = psutil.Process(process.pid).cpu_times()
    return times.user + times.system


def log_bytes(kafka: Kafka, name: str) -> int:
    with Reader(kafka) as reader:
        held = reader.bounds(kafka.topic(name), range(PARTITIONS))
        records = (each for n in held for each in reader.read(kafka.topic(name), n, held[n]))
        return sum(len(each.value() or b"") for each in records)


@cache
def release() -> dict[str, str]:
    """An environment in which `physiostream` is release 0.1.0, from this checkout's history."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    line = ["git", "-C", PEERS.parents[1], "archive", "--prefix=physiostream/", RELEASE]
    subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(line), check=True)
    return os.environ | {"PYTHONPATH": folder}


def catch_up(
    broker: str, load: Load, rounds: int, peer: str = "", env: dict[str, str] | None = None
) -> float:
    """Live streams that a core could carry, from the CPU time that a backlog takes.

    The clock runs from a tenth of the labels, which leaves start-up out, to all but the last batch.
    """
    kafka = fresh(broker)
    fill(kafka, load, range(-1, rounds))
    total, topic = load.windows(rounds), kafka.topic("labels")
    line = [*COMMAND, "worker", *kafka_options(kafka)]
    if peer:
        line = [sys.executable, str(PEERS / peer), broker, kafka.prefix, load.task_name]
    with (
        Reader(kafka) as reader,
        subprocess.Popen(line, stderr=subprocess.DEVNULL, env=env) as process,
    ):

        def reached(count: float) -> tuple[int, float] | None:
            if process.poll() is not None:
                raise RuntimeError(f"{line} exited with {process.returncode}")
            made = sum(held.stop for held in reader.bounds(topic, range(PARTITIONS)).values())
            return (made, cpu_seconds(process)) if made >= count else None

        try:
            first, began = wait_until(lambda: reached(total / 10), 600)
            last, ended = wait_until(lambda: reached(total - 256), 600)
        finally:
            process.kill()
    return (last - first) * load.task.hop_seconds / (ended - began)


def run_live(
    broker: str, load: Load, seconds: float, workers: int = 1, env: dict[str, str] | None = None
) -> dict[str, float]:
    """CPU is the workers' share of a core; memory is their growth over an idle start."""
    kafka = fresh(broker)
    with ExitStack() as stack:
        running = [stack.enter_context(worker(kafka, env=env)) for _ in range(workers)]
        client = stack.enter_context(Client(kafka))
        labels = client.labels()
        idle = sum(psutil.Process(one.process.pid).memory_info().rss for one in running)
        fill(kafka, load, range(-1, 0))
        wait_until(
            lambda: sum(w.metric("physiostream_chunks_total") for w in running) >= load.streams
        )
        samples = []

        def sample() -> None:
            processes = [one.process for one in running]
            memory = sum(psutil.Process(p.pid).memory_info().rss for p in processes)
            samples.append((time.monotonic(), sum(map(cpu_seconds, processes)), memory - idle))

        latencies = stream_live(kafka, load, seconds, labels, sample)
        written = {name: log_bytes(kafka, name) for name in ("eeg", "eeg-state")}
        began = time.monotonic()
        oldest = Correction(load.task_name, "bench", 0, load.task.classes[0])
        if not client.correct("stream-7", oldest, wait=60):
            raise RuntimeError("no worker took the correction")
        correcting = time.monotonic() - began
    (began, cpu_began, _), (ended, cpu_ended, _) = samples[0], samples[-1]
    return {
        "cpu": (cpu_ended - cpu_began) / (ended - began),
        "p50": 1000 * np.percentile(latencies, 50),
        "p99": 1000 * np.percentile(latencies, 99),
        "last": 1 + latencies.max(),
        "state": written["eeg-state"] / max(1, written["eeg"]),
        "correcting": correcting,
        "memory": max(memory for *_, memory in samples),
    }


def capacity(broker: str, _: float) -> Iterator[Row]:
    """Each drains a backlog of 1 s chunks, which is its most efficient way of working."""
    peers = {
        "Bytewax": ("wax.py", 2),
        "Quix Streams": ("quix.py", 2),
        "a bare loop": ("floor.py", "0.67x"),
    }
    for load, rounds in ((Load("sleep", 6000), 150), (ACTIVITY, 40), (BEDS, 50)):
        ours, work = catch_up(broker, load, rounds), f"{load.task_name}, catching up"
        for name, (peer, target) in peers.items():
            yield row(
                work, "streams/core", ours, name, catch_up(broker, load, rounds, peer), target
            )


def costs(broker: str, _: float) -> Iterator[Row]:
    """What a harder stream costs, beside an easy one."""
    single = Load("seizure-intracranial", 1500, rate=256)
    # The release's `seizure` read one channel, in the windows that this task has now.
    single = catch_up(broker, replace(single, sent_as="seizure"), 40, env=release())
    beds = catch_up(broker, BEDS, 50)
    yield row("19 channels at 256 Hz", "streams/core", beds, "one on 0.1.0", single, "0.1x")
    for load, rounds in ((Load("sleep", 200, rate=256), 1500), (replace(BEDS, channels=8), 60)):
        same, own = (
            catch_up(broker, replace(load, hum=True, spread=spread), rounds)
            for spread in (0, 0.003)
        )
        work = f"{load.task_name}, 200 rates, with hum"
        yield row(work, "streams/core", own, "all at 256 Hz", same, "0.67x")
    fast = catch_up(broker, Load("sleep-fast", 2000), 60)
    slow = catch_up(broker, Load("sleep", 6000), 150)
    yield row("sleep-fast, catching up", "streams/core", fast, "sleep", slow, "0.25x")
    fast, slow = (run_live(broker, Load(task, 5000), 40) for task in ("sleep-fast", "sleep"))
    yield row("5,000 live sleep-fast streams", "cores", fast["cpu"], "sleep", slow["cpu"], "0.25x")


def sustained(broker: str, seconds: float) -> Iterator[Row]:
    for load in (SLEEP, ACTIVITY):
        work = f"{load.streams:,} live {load.task_name} streams for {seconds:g} s"
        got = run_live(broker, load, seconds)
        yield row(work, "p50 ms", got["p50"])
        yield row(work, "p99 ms", got["p99"], target="< 100")
        yield row(work, "s to correct", got["correcting"], target="< 1")
        if load is not SLEEP:
            yield row(work, "cores", got["cpu"])
            continue
        before = run_live(broker, load, seconds, env=release())
        yield row(work, "p99 ms", got["p99"], "0.1.0", before["p99"])
        yield row(work, "cores", got["cpu"], "0.1.0", before["cpu"], 2)
        yield row(work, "state, of input", got["state"], "0.1.0", before["state"], 2)
        yield row(work, "KB/stream", got["memory"] / load.streams / 1000, target="< 40")


def memory(broker: str, _: float) -> Iterator[Row]:
    """Chunks of 10 s keep 200,000 streams within one core."""
    for streams in (20_000, 200_000):
        got = run_live(broker, Load("sleep", streams, chunk_seconds=10), 60)
        yield row(
            f"{streams:,} sleep streams, 10 s chunks",
            "KB/stream",
            got["memory"] / streams / 1000,
            target="< 40",
        )


def churn(broker: str, _: float) -> Iterator[Row]:
    """A million streams send a second each and end, all waiting before the worker starts."""
    kafka = fresh(broker)
    writer, value = (
        Writer(kafka, linger_ms=5),
        encode_binary(chunk("sleep", simulated("sleep", 1), end=True)),
    )
    for number in range(1_000_000):
        writer.send(kafka.topic("eeg"), b"brief-%d" % number, value)
    writer.flush()
    with worker(kafka) as running:
        for count in (250_000, 500_000, 750_000, 1_000_000):
            wait_until(lambda n=count: running.metric("physiostream_chunks_total") >= n, 300)
            held = psutil.Process(running.process.pid).memory_info().rss
            yield row(f"after {count:,} short-lived streams", "MB in all", held / 1e6)


def hard_cases(broker: str, _: float) -> Iterator[Row]:
    ours, before = (
        run_live(broker, replace(SLEEP, together=True), 35, env=env)["last"]
        for env in (None, release())
    )
    yield row("20,000 windows end in one second", "s to the last", ours, "0.1.0", before, "1.67x")
    crowds = {
        "20,000 live sleep streams, two workers": (SLEEP, 2),
        "40,000 live sleep streams": (replace(SLEEP, streams=40_000), 1),
        "1,000 live beds of 19 channels": (replace(BEDS, streams=1000), 1),
    }
    for work, (load, workers) in crowds.items():
        got = run_live(broker, load, 30, workers)
        for unit, figure in (("p50 ms", "p50"), ("p99 ms", "p99"), ("cores", "cpu")):
            yield row(work, unit, got[figure])
    cases = {
        "JSON chunks": (Load("sleep", 3000, json=True), 90),
        "256 Hz": (Load("sleep", 3000, rate=256), 90),
        "500 Hz": (Load("sleep", 2000, rate=500), 90),
        "50 ms chunks": (Load("sleep", 500, chunk_seconds=0.05), 1800),
    }
    for name, (load, rounds) in cases.items():
        yield row(f"sleep, catching up, {name}", "streams/core", catch_up(broker, load, rounds))


def neighbours(broker: str, _: float) -> Iterator[Row]:
    """A good stream sends a window every 50 ms, while another partition's stream misbehaves."""
    floods = {
        "2,000 chunks that step by a million": (far_steps, 2000),
        "two hours of zeros on 240 channels, in zstd": (partial(zeros_backlog, 7200), 1800),
    }
    window = simulated("sleep", 30)
    for name, (flood, count) in floods.items():
        kafka, waits, sizes = fresh(broker), [], []
        with worker(kafka) as running, Client(kafka) as client:
            labels, process = client.labels("good"), psutil.Process(running.process.pid)
            idle = process.memory_info().rss
            elsewhere = (murmur2_partition(b"good", PARTITIONS) + 1) % PARTITIONS
            sender = Thread(target=send_compressed, args=(kafka, "bad", elsewhere, flood()))
            while running.metric("physiostream_chunks_total") < count + len(waits):
                began = time.monotonic()
                client.send("good", chunk("sleep", window, 3000 * len(waits)))
                take(labels, 1)
                waits.append(time.monotonic() - began)
                sizes.append(process.memory_info().rss - idle)
                if len(waits) == 1:
                    sender.start()
                time.sleep(0.05)
        yield row(f"beside {name}", "longest wait, s", max(waits[1:]), target="< 1")
        yield row(f"beside {name}", "MB of growth", max(sizes) / 1e6, target="< 200")
    kafka = fresh(broker)
    with worker(kafka), Client(kafka) as client:
        client.send("good", chunk("sleep", window))
        take(client.labels(from_beginning=True), 1)
        mate = next(
            name
            for name in (f"bad-{n}".encode() for n in range(999))
            if murmur2_partition(name, PARTITIONS) == murmur2_partition(b"good", PARTITIONS)
        )
        client.correct("good", Correction("sleep", "default", 0, "W"), wait=60)
        for number in range(300):
            client.correct(mate.decode(), Correction("sleep", "unknown", number, "W"))
        began = time.monotonic()
        client.correct("good", Correction("sleep", "default", 0, "N1"), wait=60)
        yield row("a correction behind 300 for unknown windows", "s", time.monotonic() - began)


def idle_latency(broker: str, _: float) -> Iterator[Row]:
    """Each chunk ends a window. The round trip is that same chunk, read straight back."""
    kafka, pieces = fresh(broker), chunks("sleep", simulated("sleep", 15_600), 3000)
    with worker(kafka), Client(kafka) as client, Reader(kafka, wait_ms=10) as echo:
        labels, topic = client.labels(), kafka.topic("accel")
        echo.follow(topic, dict.fromkeys(range(PARTITIONS), 0))
        trips, waits = [], []
        for piece in pieces:
            for times, where, receive in ((waits, "eeg", labels.poll), (trips, "accel", echo.poll)):
                time.sleep(0.02)
                began = time.perf_counter()
                client.send("alone", piece, where)
                while not receive(30):
                    if time.perf_counter() > began + 30:
                        raise RuntimeError("no answer in 30 s")
                times.append(1000 * (time.perf_counter() - began))
    for share, target in ((50, None), (99, "< peer + 5")):
        ours, trip = (np.percentile(times[20:], share) for times in (waits, trips))
        yield row(
            "one stream, idle worker", f"p{share} ms", ours, "the broker's round trip", trip, target
        )
