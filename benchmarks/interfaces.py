"""The other commands and client calls, each on a small and a large simulated input."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from live import fresh
from offline import write_night
from table import Row, row

from physiostream.api import Client, Labeller
from physiostream.stream.kafka.settings import Kafka
from support.processes import run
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


def commands(broker: str, folder: Path) -> Iterator[Row]:
    kafka = fresh(broker)
    for hours in (0.1, 22):
        night = write_night(folder / f"simulated-{hours}.edf", hours), "--task", "sleep"
        lines = {
            "replay": partial(run, "replay", *night, "--speed", "max", kafka=kafka),
            "classify": partial(run, "classify", *night),
            "classify --plot": partial(run, "classify", *night, "--plot", folder / f"{hours}.png"),
            "enroll": partial(run, "enroll", *night, "--label", "N2", "--out", folder / str(hours)),
        }
        for name, work in lines.items():
            yield row(f"{name}, {hours:g} h of EEG", "s", seconds(work))


def rows(broker: str, _: float) -> Iterator[Row]:
    """Wall time, once each, with connecting and starting included."""
    yield from calls(broker)
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(broker, Path(folder))
