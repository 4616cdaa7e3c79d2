"""Label a file or folder, with no broker."""

import argparse
import logging
import sys
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import msgspec

from physiostream.api import exports
from physiostream.api.labelling import label_recording, load_engine
from physiostream.api.overview import overview, summary_text
from physiostream.api.timeline import Timeline
from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.cli.options import add_engine_options
from physiostream.cli.source_options import SOURCE_HELP, Sources, add_source_options, model_from
from physiostream.model.errors import UserError
from physiostream.model.manifest import load_task

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE_HELP)
    add_source_options(parser)
    group = parser.add_argument_group("what to write")
    group.add_argument(
        "--format",
        choices=exports.SUFFIXES,
        help="edf is EDF+ annotations; bids and szcore are events.tsv (default: by --output)",
    )
    group.add_argument(
        "-o", "--output", type=Path, metavar="PATH", help="a file, or a folder for a file each"
    )
    group.add_argument(
        "--plot",
        type=Path,
        nargs="?",
        const=Path(),
        metavar="PATH",
        help="draw the labels, spectrogram and alarms, to a picture or folder (default: this one)",
    )
    group.add_argument(
        "--summary",
        action="store_true",
        help="print each recording's summary in place of its labels; as JSON with --format jsonl",
    )
    group.add_argument("--evidence", action="store_true", help="add ANCR's evidence to jsonl")
    add_engine_options(parser)


def run(args: argparse.Namespace) -> None:
    model = model_from(args)
    task = load_task(model)
    sources = Sources(args, task)
    format, file, folder = _destination(args, several=len(sources) > 1)
    with ExitStack() as stack:
        engine, shared = load_engine(model, args.device, args.false_alarms), None
        for recording in sources:
            timeline, labels = label_recording(recording, engine, evidence=args.evidence)
            labels = timeline.follow(labels)
            path = folder / exports.export_name(recording, format) if folder else file
            if args.summary and path is None:
                deque(labels, maxlen=0)
            elif folder or format not in FORMATS:
                exports.export(path, format, timeline, labels)
            else:
                shared = shared or LabelWriter(
                    stack.enter_context(exports.text_output(path)), format, task.classes
                )
                shared.write(labels)
            if folder:
                _log.info("Wrote %s", path)
            _report(timeline, args, format, quiet=format != "table" and path is None)
    if file and file.exists():
        _log.info("Wrote %s", file)
    sources.finish()


def _destination(
    args: argparse.Namespace, *, several: bool
) -> tuple[str, Path | None, Path | None]:
    """Return the format, and the one file or the folder to write to. Neither is standard output."""
    path: Path | None = args.output
    is_folder = path is not None and (path.is_dir() or not (path.suffix or path.exists()))
    named = exports.format_of(path) if path and not is_folder else None
    format: str = args.format or named or ("csv" if path else "table")
    if args.plot and not args.plot.is_dir() and args.plot.suffix:
        if args.plot.suffix.lower() not in PICTURES:
            raise UserError(f"--plot takes a folder, or a name that ends in {' '.join(PICTURES)}")
        if several:
            raise UserError("there is a plot for each recording: give --plot a folder")
    if format == "edf" and path is None:
        return format, None, Path()
    if format not in FORMATS and several and not is_folder:
        raise UserError(f"--format {format} has a file for each recording: give --output a folder")
    if args.summary and path is None and format in ("csv", "bids", "szcore"):
        raise UserError(f"a summary is a table or jsonl: give --output for the {format} file")
    return (format, None, path) if is_folder else (format, path, None)


def _report(timeline: Timeline, args: argparse.Namespace, format: str, *, quiet: bool) -> None:
    if args.summary and format == "jsonl":
        print(msgspec.json.encode(overview(timeline)).decode())
    elif args.summary or not quiet:
        print(summary_text(overview(timeline)), file=sys.stdout if args.summary else sys.stderr)
    if args.plot:
        from physiostream.api import plots

        is_picture = args.plot.suffix and not args.plot.is_dir()
        path = args.plot if is_picture else args.plot / f"{timeline.recording.name}.png"
        plots.save_all(timeline, path)
        _log.info("Drew %s", path)
