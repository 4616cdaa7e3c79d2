"""`physiostream labels`"""

import argparse
import sys

from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.cli.following import add_following_options, batches
from physiostream.stream.client import Client


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_following_options(parser, FORMATS)


def run(args: argparse.Namespace) -> None:
    writer = None
    for batch in batches(args, Client.labels):
        writer = writer or LabelWriter(sys.stdout, args.format)
        writer.write(batch)
