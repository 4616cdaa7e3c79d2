"""`physiostream forget`"""

import argparse

from physiostream.cli.options import add_kafka_options, kafka_from
from physiostream.stream.client import Client
from physiostream.stream.kafka.topics import retention_seconds
from physiostream.stream.signals.kinds import kinds

_KEPT = {
    **dict.fromkeys(kinds(), "samples"),
    "history": "embeddings",
    "labels": "labels",
    "events": "events",
    "feedback": "corrections as they were sent",
    "rejected": "rejections",
    "seen": "when its alarms were seen",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Stop the stream's device first: its next chunk begins a recording anew."
    parser.add_argument("stream")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    kafka = kafka_from(args)
    with Client(kafka) as client:
        client.forget(args.stream)
        when = "as they read this" if client.status().workers else "when one next runs"
    print(
        "Its tokens and its records in `recordings` are deleted. Workers erase its held samples, "
        f"context and corrections {when}.\nThe old copies of both go at Kafka's next compaction."
    )
    if kafka.embedded:
        print("The embedded broker keeps all else in memory, until it is stopped.")
        return
    print("Kafka cannot delete one stream's records from the other topics. They expire:")
    kept = retention_seconds(kafka)
    for name, what in _KEPT.items():
        within = f"within {kept[name] / 3600:.1f} hours" if name in kept else "at no known time"
        print(f"  {what} in {kafka.topic(name)}: {within}")
