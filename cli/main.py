"""The `physiostream` command. Only the chosen command's module is imported."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence

from physiostream.model.errors import UserError

# Each module has `add_arguments(parser)` and `run(args)`.
COMMANDS = {
    "demo": "see it all run: an embedded broker, a worker, feeds and live labels",
    "broker": "run the embedded Kafka broker",
    "worker": "label the feeds in Kafka; start more to scale",
    "replay": "stream a file, folder or data set as live feeds",
    "lsl": "bridge Lab Streaming Layer devices into Kafka",
    "gateway": "take chunks and give labels over HTTP and WebSocket",
    "token": "make or revoke a gateway token for one stream",
    "labels": "print labels as they are published",
    "events": "print changes of state as they are published",
    "rejections": "print what could not be used, and why",
    "status": "show the workers, what has arrived, and why a stream gets no labels",
    "forget": "erase what can be erased of a stream, and say when the rest expires",
    "monitor": "serve the live ward view",
    "feedback": "correct a window's label, or take corrections back",
    "classify": "label a file or folder, with no broker",
    "summary": "a row a night or a day, from recordings, labels, hypnograms or a stream",
    "datasets": "list the public data sets, with licence and citation",
    "pretrain": "pretrain an encoder on unlabelled recordings",
    "train": "train a model bundle",
    "evaluate": "measure a model on held-out subjects",
    "enroll": "add a labelled recording to a model, without training",
    "upgrade": "rewrite a bundle from an earlier release in today's format",
}


class _AsText(logging.Formatter):
    """A file or stream name in a message must not drive the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return _as_text(super().format(record))


def _as_text(message: str) -> str:
    from physiostream.replay.files.bout_table import printable

    return "\n".join(map(printable, message.split("\n")))


def _skip_last_collection() -> None:
    # Where torch is loaded, its libraries would report all that was not collected as leaks.
    if "torch" not in sys.modules:
        gc.freeze()


def set_up(*, alone: bool) -> None:
    """Prepare a process for a command. It is `alone` unless another program has called `main`."""
    # NumPy's products here are small, and its idle threads would spin on the other cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if alone:
        # Collections while libraries load, and at the exit, are a large part of a short run.
        # A worker's latency, too, counts on collections being rare.
        gc.set_threshold(50_000)
        atexit.register(_skip_last_collection)
    handler = logging.StreamHandler()
    handler.setFormatter(_AsText())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("physiostream").setLevel(logging.INFO)


def main(argv: Sequence[str] | None = None) -> int:
    set_up(alone=argv is None)
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="physiostream",
        description="Live sleep, seizure and activity labels from EEG and accelerometer feeds.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS.keys() & words[:1] or COMMANDS:
        command = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        if words[:1] == [name]:
            module = importlib.import_module(f"physiostream.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wants. Keep the exit's own flush quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(_as_text(f"physiostream: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
