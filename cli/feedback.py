"""`physiostream feedback`"""

import argparse
import logging
import time
from urllib.parse import unquote

from physiostream.cli.options import add_kafka_options, kafka_from
from physiostream.model.errors import UserError
from physiostream.stream.client import Client
from physiostream.stream.messages.records import Correction

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Name the window by its label's id, or by its four parts."
    add = parser.add_argument
    add("id", nargs="?", help="a label's id, such as bed-7/night-1/sleep/41")
    add("--stream", metavar="ID")
    add("--recording", default="default")
    add("--task")
    add("--window", type=int, metavar="N")
    action = parser.add_mutually_exclusive_group(required=True).add_argument
    action("--label", help="the window's true label")
    action("--undo", action="store_true", help="take back this window's correction")
    action("--erase", action="store_true", help="take back all of the stream's, for this task")
    add("--wait", type=float, default=15, metavar="SECONDS", help="for a worker's answer (15)")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    stream, correction = _correction(args)
    with Client(kafka_from(args)) as client:
        began = time.monotonic()
        if client.correct(stream, correction, wait=args.wait):
            log.info("Accepted in %.2f s; it applies to later windows", time.monotonic() - began)
        else:
            log.info("Sent, and no worker has read it yet; if it is refused, see `rejected`")


def _correction(args: argparse.Namespace) -> tuple[str, Correction]:
    stream, recording, task, window = args.stream, args.recording, args.task, args.window
    if args.id is not None:
        parts = [unquote(part) for part in args.id.split("/")]
        if len(parts) != 4 or not parts[3].isdecimal():
            raise UserError(f"{args.id!r} is not a label's id: STREAM/RECORDING/TASK/WINDOW")
        stream, recording, task, window = *parts[:3], int(parts[3])
    if not stream or not task or (window is None and not args.erase):
        raise UserError("give a label's id, or --stream, --recording, --task and --window")
    if args.erase:
        return stream, Correction(task, action="erase")
    return stream, Correction(
        task, recording, window, args.label, "undo" if args.undo else "correct"
    )
