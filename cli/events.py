"""`physiostream events`"""

import argparse

from physiostream.api.writer import clock, date
from physiostream.cli.following import add_following_options, print_records
from physiostream.stream.client import Client
from physiostream.stream.messages.records import Event

_ROW = "{:<16} {:<12} {:>11}  {:<19}  {:<10} {:<10} {}"
_HEAD = ("stream", "task", "start", "confirmed (UTC)", "state", "previous", "channels")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_following_options(parser, ("table", "jsonl"))


def run(args: argparse.Namespace) -> None:
    print_records(args, Client.events, _ROW.format(*_HEAD), _row)


def _row(event: Event) -> str:
    when = clock(event.start, tenths=True), date(event.time)
    what = event.state, event.previous or "-", " ".join(event.channels or ())
    return _ROW.format(event.stream, event.task, *when, *what).rstrip()
