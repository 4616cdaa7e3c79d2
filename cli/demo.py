"""`physiostream demo`: a broker, a worker, feeds, the monitor and the gateway, in one go."""

import argparse
import logging
import math
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import ifaddr

from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.cli.options import positive, stop_on_signals
from physiostream.cli.source_options import SOURCE_HELP, Sources, add_source_options, model_from
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task
from physiostream.replay.pacing import Feed, play
from physiostream.replay.simulator import simulate
from physiostream.stream.client import Client
from physiostream.stream.kafka.embedded import embedded_broker
from physiostream.stream.kafka.settings import NO_SECURITY, Kafka

log = logging.getLogger(__name__)

_SIMULATED = {
    "sim-bed-1": "sleep",
    "sim-bed-2": "sleep",
    "sim-bed-3": "seizure",
    "sim-pocket": "activity",
    "sim-waist": "activity-imu",
}
_REAL_NIGHT = "physiostream demo sleep-edf:SC4001 --task sleep --sleep-period"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", help=f"{SOURCE_HELP} (default: simulated feeds)")
    add("--seconds", type=positive(float), metavar="N", help="stop after N seconds of streaming")
    add("--speed", type=positive(float), metavar="N", help="default: a label or two a second")
    add(
        "--phone",
        action="store_true",
        help="label your phone's motion: opens the gateway to the network, with a token",
    )
    add("--format", choices=FORMATS, default="table")
    add_source_options(parser)


def run(args: argparse.Namespace) -> None:
    feeds = _recorded(args) if args.source else [] if args.phone else _simulated()
    stop = stop_on_signals()
    with ExitStack() as stack:
        kafka = Kafka(stack.enter_context(embedded_broker()), "", NO_SECURITY)
        log.info("Embedded broker at %s; starting a worker...", kafka.broker)
        worker = stack.enter_context(_worker(kafka, model_from(args) if args.source else None))
        from physiostream.web.monitor.server import serve

        url = stack.enter_context(serve(kafka, port=0))
        invitation = stack.enter_context(_gateway(kafka, phone=args.phone))
        _wait_until_ready(worker, stop)
        log.info("%s", invitation)
        log.info("Watch it live at %s (Ctrl-C stops everything)\n", url)
        _show(kafka, feeds, args, worker, stop)
    if not (args.source or args.phone):
        log.info("\nThose feeds were simulated. For a real night:\n  %s", _REAL_NIGHT)


def _simulated() -> list[Feed]:
    log.info(
        "These feeds are simulated, and sleep is sped up. For a real night:\n  %s", _REAL_NIGHT
    )
    tasks = {stream: load_task(name) for stream, name in _SIMULATED.items()}
    return [
        Feed(stream, simulate(task, seed=seed), task)
        for seed, (stream, task) in enumerate(tasks.items())
    ]


def _recorded(args: argparse.Namespace) -> list[Feed]:
    """With no task named, take the first that can read the source."""
    refusals = []
    for name in [args.task] if args.task or args.model else ["sleep", "activity", "seizure"]:
        args.task = name
        try:
            task = load_task(model_from(args))
            first = next(iter(Sources(args, task)))
        except UserError as error:
            refusals.append(error)
        else:
            log.info("Playing %s for the task %s", first.name, task.name)
            return [Feed(first.short_name, first, task)]
    raise refusals[0]


@contextmanager
def _gateway(kafka: Kafka, *, phone: bool) -> Iterator[str]:
    """Yield what to tell the user."""
    from physiostream.web.gateway.server import serve

    with serve(kafka, host="0.0.0.0" if phone else "127.0.0.1") as url, Client(kafka) as client:
        if not phone:
            yield f"The gateway takes your own feeds on port {urlsplit(url).port} of 127.0.0.1"
            return
        path = f":{urlsplit(url).port}/v1/streams/phone/sensor-logger?token={client.token('phone')}"
        # The token is printed for the user, and stays out of the log.
        print("In Sensor Logger, set the push URL to the one on the phone's network:")
        print(*(f"  http://{address}{path}" for address in _addresses()), sep="\n", flush=True)
        yield "Then start a recording with Accelerometer and Gravity on, and walk."


def _addresses() -> list[str]:
    found = (ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips)
    usable = [ip for ip in found if isinstance(ip, str) and not ip.startswith(("127.", "169.254."))]
    return usable or ["127.0.0.1"]


@contextmanager
def _worker(kafka: Kafka, model: str | None) -> Iterator[subprocess.Popen[str]]:
    # The short stall limit ends the worker even if the demo is killed outright.
    words = ["worker", "--broker", kafka.broker, "--evidence", "--stall-seconds", "20"]
    words += ["--model", model] if model else []
    # Settings meant for the user's own cluster do not apply to this broker.
    env = {k: v for k, v in os.environ.items() if not k.startswith("PHYSIOSTREAM_")}
    line = [sys.executable, "-P", "-m", "physiostream.cli", *words]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield process
        finally:
            # Its state would die with the broker anyway.
            process.kill()


def _wait_until_ready(worker: subprocess.Popen[str], stop: threading.Event) -> None:
    ready = threading.Event()

    def relay() -> None:
        for line in worker.stderr or ():
            if line.startswith("Ready"):
                ready.set()
            elif not line.startswith("Health") and not stop.is_set():
                log.info("%s", line.rstrip())

    threading.Thread(target=relay, daemon=True).start()
    while not ready.wait(0.05) and not stop.is_set():
        _check(worker, stop)


def _show(
    kafka: Kafka,
    feeds: list[Feed],
    args: argparse.Namespace,
    worker: subprocess.Popen[str],
    stop: threading.Event,
) -> None:
    deadline = time.monotonic() + (args.seconds or math.inf)

    def stream(feed: Feed) -> None:
        speed = args.speed or max(1, round(feed.task.hop_seconds))
        with Client(kafka) as client:
            play(client, [feed], speed=speed, now=not args.source, stop=stop)

    with Client(kafka) as client:
        labels, writer = client.labels(), LabelWriter(sys.stdout, args.format)
        pool = ThreadPoolExecutor(len(feeds) or 1)
        playing = [pool.submit(stream, feed) for feed in feeds]
        try:
            while not stop.is_set() and time.monotonic() < deadline:
                finished = not args.phone and all(future.done() for future in playing)
                batch = labels.poll(2 if finished else 0.1)
                writer.write(batch)
                _check(worker, stop)
                for future in playing:
                    if future.done():
                        future.result()
                if finished and not batch:
                    break
        finally:
            stop.set()
            pool.shutdown()


def _check(worker: subprocess.Popen[str], stop: threading.Event) -> None:
    # Ctrl-C reaches the worker too, and it may go first.
    if worker.poll() is not None and not stop.wait(0.2):
        raise UserError(f"the worker stopped with status {worker.returncode}; see above")
