"""`physiostream worker`"""

import argparse
import asyncio
import logging
import os
import sys

from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException

from physiostream.cli.options import (
    add_engine_options,
    add_kafka_options,
    kafka_from,
    positive,
    stop_on_signals,
)
from physiostream.model.bundle import load_bundle
from physiostream.model.device import INSTALL_EXTRA, has_nvidia_gpu, has_torch
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task, served_models
from physiostream.stream.labelling.classifier import Classifier
from physiostream.stream.signals.kinds import kind_of
from physiostream.stream.windowing.quota import Limits
from physiostream.stream.worker.settings import HTTP_PORT, Settings

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        default=[],
        metavar="NAME_OR_FOLDER",
        help="serve this bundle too, in place of any shipped one for its task; repeatable",
    )
    add_engine_options(parser)
    add("--evidence", action="store_true", help="add class residuals and top atoms to each label")
    add("--embeddings", action="store_true", help="add the embedding to each label")
    add(
        "--http",
        type=_address,
        metavar="HOST:PORT",
        help=f"for health and metrics; default: 127.0.0.1:{HTTP_PORT}, or the next free port",
    )
    numbers = (
        ("--batch-size", int, Settings.batch_size, "most windows in a micro-batch"),
        ("--batch-wait-ms", float, Settings.batch_wait * 1000, "longest wait for batch mates"),
        ("--partitions", int, Settings.partitions, "partitions of each topic that is created"),
        ("--max-streams", int, Limits.streams, "open recordings a partition"),
        ("--idle-seconds", float, Limits.idle_seconds, "silence that closes a recording"),
        ("--stall-seconds", float, Settings.stall_seconds, "exit after this long without progress"),
    )
    for flag, kind, default, text in numbers:
        add(flag, type=positive(kind), default=default, metavar="N", help=f"{text} ({default:g})")
    add_kafka_options(parser)


def run(args: argparse.Namespace) -> None:
    settings = Settings(
        kafka_from(args),
        Limits(idle_seconds=args.idle_seconds, streams=args.max_streams),
        batch_size=args.batch_size,
        batch_wait=args.batch_wait_ms / 1000,
        partitions=args.partitions,
        http=args.http,
        stall_seconds=args.stall_seconds,
    )
    models = served_models(args.model)
    for model in models:
        kind_of(load_task(model))
    settings.kafka.check()

    # Faust takes long to import, so a mistake in the options is reported before it.
    from physiostream.stream.worker.run import run_worker

    if args.device == "auto" and not has_torch() and has_nvidia_gpu():
        log.warning("There is an NVIDIA GPU here. To use it, %s", INSTALL_EXTRA)
    bundles = [load_bundle(model) for model in models]
    tunable = [bundle.id for bundle in bundles if bundle.calibration.alarm_curve]
    if args.false_alarms and not tunable:
        raise UserError("no model here has a curve of false alarms: leave --false-alarms out")
    engines = [
        Engine(each, args.device, false_alarms=args.false_alarms if each.id in tunable else None)
        for each in bundles
    ]
    serving = dict.fromkeys(f"{engine.name} on {engine.device}" for engine in engines)
    log.info("Serving %s", ", ".join(serving))
    classifier = Classifier(engines, evidence=args.evidence, embeddings=args.embeddings)
    # These log every retry, and the worker reports what it cannot get past.
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    status = 1
    try:
        asyncio.new_event_loop().run_until_complete(
            run_worker(settings, classifier, stop_on_signals())
        )
        status = 0
    except (UserError, OSError, KafkaError, KafkaException) as error:
        print(f"physiostream: {error}", file=sys.stderr)
    except Exception:
        log.exception("physiostream: the worker failed")
    # A thread that waits on a dead broker must not keep a failed worker alive.
    sys.stderr.flush()
    os._exit(status)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host or "127.0.0.1", int(port)
