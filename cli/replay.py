"""Stream a file, folder or data set as live feeds."""

import argparse
import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from physiostream.cli.options import add_kafka_options, kafka_from, positive
from physiostream.cli.source_options import SOURCE_HELP, Sources, add_source_options, model_from
from physiostream.model.errors import UserError
from physiostream.model.manifest import find_bundle, load_task, read_manifest
from physiostream.replay.pacing import Feed, play
from physiostream.replay.scorer import Scorer, caveats
from physiostream.stream.client import Client
from physiostream.stream.messages.chunk import Chunk

_BAR = "{desc}{percentage:3.0f}%|{bar}| {n:.0f}/{total:.0f} s of signal [{elapsed}<{remaining}]"

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    add_source_options(parser)
    group = parser.add_argument_group("how to play")
    group.add_argument(
        "--stream",
        metavar="ID",
        help="play on this stream, one recording after another (default: all at once, by name)",
    )
    group.add_argument(
        "--speed", type=speed, default=1.0, metavar="N|max", help="times real time (default: 1)"
    )
    group.add_argument(
        "--copies", type=positive(int), default=1, metavar="N", help="play as ID-1 to ID-N"
    )
    group.add_argument("--now", action="store_true", help="stamp the present, not the file's time")
    group.add_argument(
        "--chunk", type=positive(float), metavar="S", help="seconds of signal in each chunk"
    )
    group.add_argument(
        "--score", action="store_true", help="follow the labels, and compare them with the truth"
    )
    group.add_argument(
        "--patience",
        type=positive(float),
        default=60,
        metavar="S",
        help="how long --score waits for a label that is due (default: 60)",
    )
    add_kafka_options(parser)


def speed(text: str) -> float:
    return math.inf if text == "max" else positive(float)(text.removesuffix("x"))


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    task = load_task(model)
    sources = Sources(args, task)
    feeds = [Feed(args.stream or each.short_name, each, task, args.copies) for each in sources]
    scorer = Scorer(feeds) if args.score else None
    with Client(kafka_from(args)) as client:
        streams = sorted({stream for feed in feeds for stream in feed.streams})
        more = f" and {len(streams) - 1} more" * (len(streams) > 1)
        _log.info("Playing to %s as stream %r%s", client.kafka.topic(task.topic), streams[0], more)
        if scorer:
            _play_and_score(client, feeds, args, scorer)
        else:
            _play(client, feeds, args)
    sources.finish()


def _play(
    client: Client,
    feeds: Sequence[Feed],
    args: argparse.Namespace,
    on_send: Callable[[Feed, Chunk], None] | None = None,
    stop: threading.Event | None = None,
) -> None:
    total = sum(feed.recording.seconds for feed in feeds)
    sent = dict.fromkeys(feeds, 0)
    every = 0.5 if sys.stderr.isatty() else 30
    with tqdm(total=total, bar_format=_BAR, mininterval=every) as bar:

        def advance(feed: Feed, chunk: Chunk) -> None:
            step = (chunk.index + chunk.length - sent[feed]) / chunk.layout.rate
            bar.update(min(step, total - bar.n))
            sent[feed] = chunk.index + chunk.length
            if on_send:
                on_send(feed, chunk)

        play(
            client,
            feeds,
            speed=args.speed,
            now=args.now,
            chunk_seconds=args.chunk,
            stop=stop,
            on_send=advance,
        )


def _play_and_score(
    client: Client, feeds: Sequence[Feed], args: argparse.Namespace, scorer: Scorer
) -> None:
    labels, rejections = client.labels(), client.rejections()
    streams = {stream for feed in feeds for stream in feed.streams}
    played, stop = threading.Event(), threading.Event()

    def follow() -> None:
        heard = time.monotonic()
        try:
            while not stop.is_set() and (not played.is_set() or scorer.outstanding):
                if scorer.on_labels(labels.poll(0.1)) or not scorer.outstanding:
                    heard = time.monotonic()
                for each in rejections.poll(0):
                    if each.stream in streams and not each.topic.endswith("feedback"):
                        raise UserError(f"the worker rejected {each.stream!r}: {each.reason}")
                if time.monotonic() - heard > args.patience:
                    raise UserError(
                        f"{scorer.outstanding} windows got no label in {args.patience:g} s: start "
                        "`physiostream worker` with the same --broker and --topic-prefix"
                    )
        finally:
            stop.set()

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(follow)
        try:
            _play(client, feeds, args, scorer.on_send, stop)
            played.set()
            following.result()
        finally:
            stop.set()
            if scorer.models:
                _print_score(scorer, feeds, model_from(args))


def _print_score(scorer: Scorer, feeds: Sequence[Feed], model: str) -> None:
    manifest = read_manifest(find_bundle(model))
    notes = []
    if {name.rpartition("@")[0] for name in scorer.models} != {manifest.get("name")}:
        manifest = {}
        notes.append(
            "Give --model the worker's model to learn whether it was trained on this data."
        )
    print(scorer.report())
    for note in [*caveats([feed.recording for feed in feeds], manifest), *notes]:
        print(f"note      {note}")
