"""`physiostream monitor`: serve the live ward view."""

import argparse
import os
from pathlib import Path

from physiostream.cli.options import add_kafka_options, kafka_from, stop_on_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="address to listen on (default 127.0.0.1); any but loopback needs a token",
    )
    parser.add_argument("--port", type=int, default=8600, help="default 8600; 0 picks a free one")
    parser.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="ask browsers for the token in FILE (or set PHYSIOSTREAM_MONITOR_TOKEN); "
        "with neither, one is made up when it is needed",
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="FOLDER",
        help="a bundle of your own that the workers serve, for its channels and alarm; repeatable",
    )
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    from physiostream.web.monitor.server import serve

    token = os.environ.get("PHYSIOSTREAM_MONITOR_TOKEN") or None
    if args.token_file:
        token = args.token_file.read_text("utf-8-sig", errors="replace").strip()
    kafka = kafka_from(args)
    kafka.check()
    stopped = stop_on_signals()
    with serve(kafka, host=args.host, port=args.port, token=token, models=args.model) as url:
        print(url, flush=True)
        stopped.wait()
