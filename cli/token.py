"""`physiostream token`: make or revoke a stream's gateway tokens."""

import argparse
import logging
import re

from physiostream.cli.options import add_kafka_options, kafka_from
from physiostream.model.errors import UserError
from physiostream.stream.client import Client

log = logging.getLogger(__name__)

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stream", metavar="STREAM")
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--expires", type=_duration, metavar="TIME", help="as 90s, 15m, 12h or 30d (default: never)"
    )
    what.add_argument(
        "--revoke",
        nargs="?",
        const=True,
        metavar="TOKEN",
        help="revoke that token, or with none named, all of the stream's",
    )
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    with Client(kafka_from(args)) as client:
        if args.revoke is None:
            print(client.token(args.stream, seconds=args.expires))
        elif count := client.revoke(args.stream, None if args.revoke is True else args.revoke):
            log.info("Revoked %d token%s", count, "s" * (count > 1))
        else:
            raise UserError(f"stream {args.stream!r} has no such token: nothing was revoked")


def _duration(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd]?)", text)) or not float(match[1]):
        raise argparse.ArgumentTypeError(f"give a time above 0, as 90s or 30d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]
