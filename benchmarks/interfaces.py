"""The other commands and client calls, on small and large simulated inputs."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from files import write_csv, write_edf
from live import fresh
from load import Load, fill
from offline import write_night
from table import Row, row

from physiostream.api import AsyncClient, Client, Labeller, classify
from physiostream.stream.kafka.settings import Kafka
from support.processes import run, wait_until, worker
from support.records import Publisher, label
from support.signals import simulated


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def publish(kafka: Kafka, count: int) -> None:
    second = simulated("sleep", 1)
    with (
        Client(kafka) as client,
        client.publisher("bed", rate=100, unit="uV", channels=["Cz"]) as feed,
    ):
        for _ in range(count):
            feed.send(second)


def subscribe(kafka: Kafka, count: int) -> None:
    with Client(kafka) as client:
        assert sum(1 for _ in islice(client.labels(from_beginning=True), count)) == count


async def publish_async(kafka: Kafka, count: int) -> None:
    second = simulated("sleep", 1)
    async with (
        AsyncClient(kafka) as client,
        client.publisher("bed", rate=100, unit="uV", channels=["Cz"]) as feed,
    ):
        for _ in range(count):
            await feed.send(second)


async def subscribe_async(kafka: Kafka, count: int) -> None:
    async with AsyncClient(kafka) as client:
        async for _ in client.labels(from_beginning=True):
            if not (count := count - 1):
                return


def calls(broker: str) -> Iterator[Row]:
    # A new broker keeps its first producer waiting for an id.
    publish(fresh(broker), 1)
    for count in (100, 500_000):
        kafka = fresh(broker)
        yield row(f"Publisher.send, {count:,} chunks", "s", seconds(partial(publish, kafka, count)))
        Publisher(kafka, **{"queue.buffering.max.messages": 0}).labels(
            label(f"bed-{n % 1000}", n // 1000) for n in range(count)
        )
        work = partial(subscribe, kafka, count)
        yield row(f"Client.labels, {count:,} labels", "s", seconds(work))
        for name, call in (("send", publish_async), ("labels", subscribe_async)):
            work = partial(asyncio.run, call(kafka, count))
            yield row(f"AsyncClient, {name}, {count:,} records", "s", seconds(work))
        for form in ("table", "jsonl", "csv"):
            words = "labels", "--from-beginning", "--idle-exit", 0.5, "--format", form
            began = time.perf_counter()
            lines = run(*words, kafka=kafka).stdout.count("\n")
            assert lines >= count
            yield row(f"labels, {form}, {count:,} labels", "s", time.perf_counter() - began - 0.5)
    for count in (60, 79_200):
        chunks = simulated("sleep", count).reshape(-1, 100)
        labeller = Labeller("sleep", rate=100, unit="uV")
        began = time.perf_counter()
        made = sum(len(labeller.push(second)) for second in chunks)
        assert made == count // 30
        yield row(f"Labeller.push, {count:,} chunks", "s", time.perf_counter() - began)


def recordings(broker: str, folder: Path) -> Iterator[Row]:
    """A small file, one of the usual size, and one ten times as large, in each task."""
    kafka = fresh(broker)
    files = {
        "sleep": ((0.1, 8, 80), write_night),
        "sleep-fast": ((0.1, 8, 80), write_night),
        "seizure": ((1, 10), partial(write_edf, channels=19, rate=256)),
        "activity": ((1, 10, 100), write_csv),
    }
    for task, (lengths, write) in files.items():
        for hours in lengths:
            path = write(folder / f"simulated.{'csv' if task == 'activity' else 'edf'}", hours)
            read, out = (path, "--task", task), folder / f"{task}-{hours}"
            lines = {
                "classify": partial(run, "classify", *read, "-o", f"{out}.csv"),
                "classify --plot": partial(run, "classify", *read, "--plot", f"{out}.png"),
                "summary": partial(run, "summary", *read),
                "summary of labels": partial(run, "summary", f"{out}.csv"),
                "to_pandas": lambda p=path, t=task: classify(p, t).to_pandas(),
                "replay": partial(run, "replay", *read, "--speed", "max", kafka=kafka),
            }
            if task == "sleep":
                lines["enroll"] = partial(run, "enroll", *read, "--label", "N2", "--out", out)
            for name, work in lines.items():
                yield row(f"{name}, {task}, {hours:g} h", "s", seconds(work))


def deployments(broker: str) -> Iterator[Row]:
    for streams in (200, 20_000, 200_000):
        kafka = fresh(broker)
        fill(kafka, Load("sleep", streams, chunk_seconds=30), range(1))
        with worker(kafka) as running:
            wait_until(lambda n=streams: running.metric("physiostream_windows_total") >= n, 120)
            running.stop()
        for line in ("status", "status stream-7", "summary --stream stream-7", "token stream-7"):
            work = partial(run, *line.split(), kafka=kafka, check=not line.startswith("status"))
            yield row(f"{line}, {streams:,} streams", "s", seconds(work))


def rows(broker: str, _: float) -> Iterator[Row]:
    """Wall time, once each, with connecting and starting included."""
    yield from calls(broker)
    yield from deployments(broker)
    with tempfile.TemporaryDirectory() as folder:
        yield from recordings(broker, Path(folder))
