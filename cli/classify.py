"""Label a file or folder, with no broker."""

import argparse
import logging
import sys
from collections import deque
from functools import partial
from pathlib import Path
from typing import TextIO

import msgspec

from physiostream.api import exports
from physiostream.api.labelling import label_recording
from physiostream.api.overview import overview, summary_text
from physiostream.api.timeline import Timeline
from physiostream.api.writer import FORMATS, LabelWriter
from physiostream.cli import parallel
from physiostream.cli.options import add_engine_options
from physiostream.cli.source_options import SOURCE_HELP, Sources, add_source_options, task_from
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.replay.recording import Recording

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
    parallel.add_jobs_option(parser)


def run(args: argparse.Namespace) -> None:
    sources = Sources(args, task_from(args))
    format, file, folder = _destination(args, several=len(sources) > 1)
    work = partial(_label, args, format, file, folder)
    with exports.text_output(file if format in FORMATS else None) as out:
        for summary in filter(None, parallel.each(args, sources, work, out)):
            print(summary, file=sys.stdout if args.summary else sys.stderr)
    if file and file.exists():
        _log.info("Wrote %s", file)
    sources.finish()


def _label(
    args: argparse.Namespace,
    format: str,
    file: Path | None,
    folder: Path | None,
    engine: Engine,
    recording: Recording,
    out: TextIO,
    first: bool,
) -> str | None:
    """Write one recording's labels and plot; return its summary, if that is to be printed."""
    timeline, labels = label_recording(recording, engine, evidence=args.evidence)
    labels = timeline.follow(labels)
    path = folder / exports.export_name(recording, format) if folder else file
    if args.summary and path is None:
        deque(labels, maxlen=0)
    elif folder or format not in FORMATS:
        exports.export(path, format, timeline, labels)
    else:
        LabelWriter(out, format, engine.task.classes, first).write(labels)
    if folder:
        _log.info("Wrote %s", path)
    if args.plot:
        _draw(timeline, args.plot)
    if args.summary and format == "jsonl":
        return msgspec.json.encode(overview(timeline)).decode()
    return summary_text(overview(timeline)) if args.summary or format == "table" or path else None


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


def _draw(timeline: Timeline, place: Path) -> None:
    from physiostream.api import plots

    is_picture = place.suffix and not place.is_dir()
    path = place if is_picture else place / f"{timeline.recording.name}.png"
    plots.save_all(timeline, path)
    _log.info("Drew %s", path)
