"""`physiostream labels`"""

import argparse
import sys

from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.cli.options import add_kafka_options, kafka_from, positive
from physiostream.stream.client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--stream", metavar="ID", help="only this stream")
    add("--from-beginning", action="store_true", help="also the labels that Kafka still holds")
    add("--idle-exit", type=positive(float), metavar="SECONDS", help="stop after such a silence")
    add("--format", choices=FORMATS, default="table")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    with Client(kafka_from(args)) as client:
        labels = client.labels(
            args.stream, from_beginning=args.from_beginning, idle_exit=args.idle_exit
        )
        writer = LabelWriter(sys.stdout, args.format)
        writer.write([])
        for batch in labels.batches():
            writer.write(batch)
