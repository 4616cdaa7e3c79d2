"""Options that several commands share."""

import argparse
import math
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from physiostream.model.device import DEVICES

if TYPE_CHECKING:
    from physiostream.stream.kafka.settings import Kafka

Number = TypeVar("Number", int, float)


def add_kafka_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Kafka", "TLS and SASL are set in the environment.")
    group.add_argument(
        "--broker", metavar="HOST:PORT", help="default: PHYSIOSTREAM_BROKER, or localhost:9092"
    )
    group.add_argument(
        "--topic-prefix",
        metavar="PREFIX",
        help="put before every topic's name; default: PHYSIOSTREAM_TOPIC_PREFIX, or none",
    )


def kafka_from(args: argparse.Namespace) -> "Kafka":
    # The commands that need no broker start sooner without its client library.
    from physiostream.stream.kafka.settings import Kafka

    given = {"broker": args.broker, "prefix": args.topic_prefix}
    return Kafka(**{name: value for name, value in given.items() if value is not None})


def positive(kind: type[Number]) -> Callable[[str], Number]:
    """An argparse type for a finite number above zero."""

    def number(text: str) -> Number:
        if not 0 < kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return kind(text)

    return number


def stop_on_signals() -> threading.Event:
    """Return an event that Ctrl-C, SIGTERM and a closed terminal set."""
    stop = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        # Under nohup a hang-up is meant to be ignored.
        if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, lambda *_: stop.set())
    return stop


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument(
        "--false-alarms",
        type=positive(float),
        metavar="N",
        help="for a model with an alarm: allow about N false ones a day; more finds more seizures",
    )
