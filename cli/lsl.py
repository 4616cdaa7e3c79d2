"""Bridge Lab Streaming Layer devices into Kafka."""

import argparse
import logging

from physiostream.cli.options import add_kafka_options, kafka_from, positive, stop_on_signals
from physiostream.model.manifest import load_task
from physiostream.replay.devices.lsl import Wanted, bridge, load_pylsl
from physiostream.replay.files.bout_table import printable
from physiostream.stream.client import Client

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--list", action="store_true", help="show the LSL streams, and stop")
    parser.add_argument(
        "--name", help="an LSL stream's name or source id (default: all EEG and accelerometers)"
    )
    parser.add_argument("--stream", metavar="ID", help="the id in Kafka (default: NAME-SOURCE_ID)")
    parser.add_argument(
        "--task",
        "--model",
        action="append",
        default=[],
        metavar="NAME_OR_FOLDER",
        help="may be repeated (default: sleep for EEG, activity for accelerometers)",
    )
    parser.add_argument("--channel", help="the channel's name or number; for motion, X,Y,Z")
    parser.add_argument("--unit", help="where the stream does not say, such as uV or g")
    parser.add_argument("--rate", type=positive(float), metavar="HZ", help="likewise")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    lsl = load_pylsl()
    if args.list:
        for info in (found := lsl.resolve_streams(2.0)):
            shape = f"{info.channel_count()} channels at {info.nominal_srate():g} Hz"
            source = f"source id {info.source_id() or '-'} on {info.hostname()}"
            print(printable(f"{info.name()}: {info.type()}, {shape}, {source}"))
        _log.info("Found %d LSL stream(s)", len(found))
        return
    tasks = [load_task(model) for model in dict.fromkeys(args.task)]
    wanted = Wanted(tasks, args.name, args.stream, args.channel, args.unit, args.rate)
    with Client(kafka_from(args)) as client:
        stop = stop_on_signals()
        _log.info("Looking for LSL streams; `--list` shows them, and Ctrl-C stops")
        bridge(client, wanted, stop)
