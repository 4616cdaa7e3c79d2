"""`physiostream summary`: a row a night or a day."""

import argparse
import sys
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

from physiostream.api.exports import text_output
from physiostream.api.labelling import label_recording
from physiostream.api.summaries.sources import Summariser, label_files
from physiostream.api.summaries.tables import SUFFIXES, write_rows
from physiostream.cli import parallel
from physiostream.cli.options import add_engine_options, add_kafka_options, kafka_from
from physiostream.cli.source_options import Sources, add_source_options, model_from, task_from
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.replay.recording import Recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="recordings as for `classify`, exported labels, or a scorer's hypnogram",
    )
    add("--stream", metavar="ID", help="a live stream: all of its labels that Kafka holds")
    add(
        "--against",
        action="append",
        default=[],
        metavar="FILE",
        help="a hypnogram or labels to compare with; may be repeated (default: the one beside it)",
    )
    add("--timezone", metavar="ZONE", help="for days, as Europe/Dublin (default: this machine's)")
    add("--format", choices=SUFFIXES, help="default: by --output, or a table")
    add("-o", "--output", type=Path, metavar="FILE")
    add_source_options(parser)
    add_engine_options(parser)
    parallel.add_jobs_option(parser)
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    if not args.sources and args.stream is None:
        raise UserError("name a file, folder or data set to sum up, or a --stream")
    model = model_from(args) if args.task or args.model else None
    summariser = Summariser(model, args.against, args.timezone, args.stage_codes)
    rows = [] if args.stream is None else _of_stream(args, summariser, args.stream)
    opened = []
    for source in args.sources:
        if args.broker and not Path(source).exists():
            rows += _of_stream(args, summariser, source)
        elif files := label_files(source):
            rows += [row for file in files for row in summariser.of_file(file)]
        else:
            own = argparse.Namespace(**vars(args), source=source)
            opened.append(Sources(own, task_from(own)))
            for some in parallel.each(own, opened[-1], partial(_rows, summariser), sys.stdout):
                rows += some
    suffix = args.output and args.output.suffix.lower()
    named = next((name for name, end in SUFFIXES.items() if end == suffix), "table")
    with text_output(args.output) as out:
        write_rows(out, rows, args.format or named)
    for sources in opened:
        sources.finish()


def _rows(
    summariser: Summariser, engine: Engine, recording: Recording, *_: object
) -> list[dict[str, Any]]:
    timeline, labels = label_recording(recording, engine)
    deque(timeline.follow(labels), maxlen=0)
    return summariser.of_timeline(timeline)


def _of_stream(
    args: argparse.Namespace, summariser: Summariser, stream: str
) -> list[dict[str, Any]]:
    from physiostream.stream.client import Client

    with Client(kafka_from(args)) as client:
        rows = summariser.of_labels(client.labels(stream, from_beginning=True).so_far())
    if not rows:
        raise UserError(f"Kafka holds no labels of stream {stream!r}: `status` says why")
    return rows
