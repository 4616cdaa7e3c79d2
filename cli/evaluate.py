"""`physiostream evaluate`: score a model on subjects that it never saw, or by k-fold."""

import argparse
import logging
from functools import partial
from pathlib import Path

import orjson

from physiostream.cli.options import add_engine_options, positive
from physiostream.cli.recipe_options import add_data_options, recipe_from
from physiostream.model.device import require_extra
from physiostream.model.engine import Engine
from physiostream.model.errors import UserError
from physiostream.training.data.listing import list_recordings
from physiostream.training.data.splits import FOLDS, matching
from physiostream.training.evaluate import report
from physiostream.training.evaluate.evaluation import Conditions, evaluate, role_of
from physiostream.training.recipe import recipe_of

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", "--task", metavar="NAME_OR_FOLDER", help="the bundle to score")
    what.add_argument(
        "--recipe", metavar="NAME_OR_TOML", help="with --folds, in place of a model's"
    )
    add_data_options(parser)
    add_engine_options(parser)
    parser.add_argument(
        "--subjects",
        nargs="+",
        metavar="PATTERN",
        help="such as 'hapt:0?' (default: all that the model neither trained nor calibrated on)",
    )
    parser.add_argument(
        "--folds",
        metavar="K",
        help=f"train the recipe anew for each fold of subjects: a number, {' or '.join(FOLDS)}",
    )
    parser.add_argument(
        "--start", type=positive(float), default=0, metavar="S", help="start each stream this late"
    )
    parser.add_argument("--rotate", action="store_true", help="turn each recording at random")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FOLDER",
        help="draw the confusion matrix and hypnograms here; it also holds the folds' checkpoints",
    )


def run(args: argparse.Namespace) -> None:
    if not args.folds and (args.recipe or args.preset or args.seed is not None):
        raise UserError(
            "--recipe, --preset and --seed are for --folds; score a bundle with --model"
        )
    if args.folds and (args.subjects or args.split):
        raise UserError("--folds chooses the subjects itself: leave out --subjects and --split")
    recipe = recipe_from(args, recipe_of(args.model) if args.model else args.recipe)

    try:
        entries = list_recordings(recipe, every_channel=False)
    except UserError as error:
        hint = "" if args.data else ". Give --data the recordings to score"
        raise UserError(f"{error}{hint}") from None
    engine_of = partial(Engine, device=args.device, false_alarms=args.false_alarms)
    conditions, results = Conditions(args.start, args.rotate), []
    if args.folds:
        require_extra("training for --folds")
        from physiostream.model.nn.cuda import pick_device
        from physiostream.training.jobs import fold_bundles

        name = f"{recipe.name}, trained anew for each fold"
        folder = args.out or Path("models", f"{recipe.name}-folds")
        for bundle in fold_bundles(recipe, args.folds, folder, pick_device(args.device)):
            results += evaluate(engine_of(bundle), entries, bundle.training["test"], conditions)
    else:
        engine = engine_of(args.model)
        bundle = engine.bundle
        name, patterns = engine.name, args.subjects or (args.split and recipe.split.test)
        subjects = matching((entry.subject for entry in entries), patterns or "*")
        if not subjects:
            raise UserError(f"no subject matches: they are named like {entries[0].subject}")
        unseen = [subject for subject in subjects if not role_of(bundle, subject)]
        if unseen and not patterns and len(unseen) < len(subjects):
            log.info("leaving out %d subjects that the model has met", len(subjects) - len(unseen))
            subjects = unseen
        results = evaluate(engine, entries, subjects, conditions)
    if not results:
        raise UserError("no window has a true label: put label files beside the recordings")
    figures = report.summary(results, recipe.task.classes, name)
    print(orjson.dumps(figures).decode() if args.format == "json" else report.as_text(figures))
    if args.out:
        from physiostream.api.plots import save_evaluation

        log.info(
            "drew %d pictures in %s", save_evaluation(results, recipe.task, args.out), args.out
        )
