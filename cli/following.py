"""What the commands that subscribe have in common."""

import argparse
from collections.abc import Callable, Iterator, Sequence

from physiostream.api.writer import json_line
from physiostream.cli.options import add_kafka_options, kafka_from, positive
from physiostream.replay.files.bout_table import printable
from physiostream.stream.client import Client
from physiostream.stream.kafka.subscription import Record, Subscription


def add_following_options(parser: argparse.ArgumentParser, formats: Sequence[str]) -> None:
    add = parser.add_argument
    add("--stream", metavar="ID", help="only this stream")
    add("--from-beginning", action="store_true", help="also those that Kafka still holds")
    add("--idle-exit", type=positive(float), metavar="SECONDS", help="stop after such a silence")
    add("--max-age", type=positive(float), metavar="SECONDS", help="drop those that are older")
    add("--format", choices=formats, default="table")
    add_kafka_options(parser)


def batches(
    args: argparse.Namespace, subscribe: Callable[..., Subscription[Record]]
) -> Iterator[list[Record]]:
    """The first batch is empty, and says that the subscription stands."""
    with Client(kafka_from(args)) as client:
        options = {"from_beginning": args.from_beginning, "idle_exit": args.idle_exit}
        subscription = subscribe(client, args.stream, max_age=args.max_age, **options)
        yield []
        yield from subscription.batches()


def print_records(
    args: argparse.Namespace,
    subscribe: Callable[..., Subscription[Record]],
    head: str,
    row: Callable[[Record], str],
) -> None:
    table = args.format == "table"
    for batch in batches(args, subscribe):
        lines = [printable(row(record)) if table else json_line(record) for record in batch]
        if table or batch:
            print(*lines or [head], sep="\n", flush=True)
