"""`physiostream broker`"""

import argparse
import logging

from physiostream.cli.options import stop_on_signals
from physiostream.stream.kafka.embedded import embedded_broker

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The first line of output is its HOST:PORT. It keeps 5 MB a partition, in memory, and "
        "serves one worker: use Apache Kafka for anything that must last."
    )


def run(args: argparse.Namespace) -> None:
    stop = stop_on_signals()
    with embedded_broker() as address:
        print(address, flush=True)
        log.info("In your other terminals: export PHYSIOSTREAM_BROKER=%s", address)
        stop.wait()
