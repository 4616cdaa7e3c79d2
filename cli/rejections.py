"""`physiostream rejections`"""

import argparse

from physiostream.api.writer import date
from physiostream.cli.following import add_following_options, print_records
from physiostream.stream.client import Client
from physiostream.stream.messages.records import Rejection

_ROW = "{:<16} {:<19}  {:<20} {}"
_HEAD = ("stream", "time (UTC)", "message", "reason")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_following_options(parser, ("table", "jsonl"))


def run(args: argparse.Namespace) -> None:
    print_records(args, Client.rejections, _ROW.format(*_HEAD), _row)


def _row(one: Rejection) -> str:
    reason = one.reason + f" ({one.skipped} more before it)" * bool(one.skipped)
    where = f"{one.topic}-{one.partition}@{one.offset}"
    return _ROW.format(one.stream or "-", date(one.time), where, reason)
