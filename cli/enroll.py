"""`physiostream enroll`: fit a model to one person from a labelled recording."""

import argparse
import logging
import re
from dataclasses import replace
from pathlib import Path

from physiostream.cli.recipe_options import free_folder
from physiostream.cli.source_options import (
    SOURCE_HELP,
    Sources,
    add_source_options,
    model_from,
    task_from,
)
from physiostream.model.bundle import load_bundle
from physiostream.model.device import require_extra
from physiostream.model.errors import UserError
from physiostream.model.manifest import MANIFEST
from physiostream.model.task import Task
from physiostream.replay.truth.intervals import class_of
from physiostream.stream.labelling.events import UNKNOWN

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help=f"{SOURCE_HELP}, with its labels beside it")
    add("--label", metavar="CLASS", help="every window has this class, so no label file is needed")
    add(
        "--new-class",
        action="append",
        default=[],
        metavar="CLASS",
        help="a label to add as a class of its own; may be repeated",
    )
    add("--name", help="the model's name in labels (default: TASK-enrolled)")
    add("--out", type=Path, metavar="FOLDER", help="default: models/NAME")
    add("--overwrite", action="store_true", help="replace what --out holds")
    add_source_options(parser)


def run(args: argparse.Namespace) -> None:
    require_extra("`enroll`")
    task = _with_classes(task_from(args), args.new_class)
    label = None if args.label is None else class_of(args.label, task.classes)
    if args.label is not None and label is None:
        raise UserError(
            f"{args.label!r} is not one of {', '.join(task.classes)}: "
            "to add it, give it to --new-class too"
        )
    name = args.name or f"{task.name}-enrolled"
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"--name takes letters, digits and . - _, not {name!r}")
    folder = free_folder(args, Path("models", name), MANIFEST)
    sources = Sources(args, task)

    from physiostream.training.enroll import agreement, enroll, read_examples

    base = load_bundle(model_from(args))
    examples = read_examples(base, task, sources, label)
    sources.finish()
    bundle = enroll(base, task, examples, name)
    bundle.save(folder)
    counts = bundle.training["enrolled"]["windows"]
    log.info("Enrolled windows: %s", ", ".join(f"{n} {each}" for each, n in counts.items() if n))
    before, after = (100 * agreement(each, examples) for each in (base, bundle))
    log.info("Of these same windows %.1f%% got their label before, and %.1f%% now", before, after)
    print(f"{bundle.id} {folder}")


def _with_classes(task: Task, names: list[str]) -> Task:
    for name in names:
        if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name) or name == UNKNOWN:
            raise UserError(
                f"{name!r} cannot be a class: use up to 64 letters, digits, spaces and . - _, "
                f"and not {UNKNOWN!r}"
            )
        if name.casefold() in map(str.casefold, task.classes):
            raise UserError(f"{task.name} already has the class {name!r}: leave --new-class out")
        task = replace(task, classes=(*task.classes, name))
    return task
