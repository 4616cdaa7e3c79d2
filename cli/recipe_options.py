"""The options that `pretrain`, `train` and `evaluate` share, and the recipe that they make."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from physiostream.cli.options import positive
from physiostream.cli.source_options import add_table_options
from physiostream.model.device import DEVICES
from physiostream.model.errors import UserError
from physiostream.replay.files.choice import FileOptions
from physiostream.training.data.splits import SPLITS
from physiostream.training.recipe import Data, Recipe, Table, load_recipe, shipped_recipes


def add_data_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        action="append",
        metavar="SOURCE",
        help="a folder, file or data set in place of the recipe's; may be repeated",
    )
    parser.add_argument("--channel", help="the channel's name or number (default: the best)")
    parser.add_argument("--unit", help="where the files do not say")
    parser.add_argument("--rate", type=positive(float), metavar="HZ", help="likewise")
    add_table_options(parser)
    parser.add_argument("--label", metavar="CLASS", help="every window has this class")
    parser.add_argument("--split", choices=SPLITS, help="a published split of Sleep-EDF")
    parser.add_argument(
        "--preset",
        action="append",
        default=[],
        help="paper, single-branch, time-only, spectrum-only or no-context; may be repeated",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change the recipe, in TOML, such as tune.steps=500; may be repeated",
    )
    parser.add_argument("--seed", type=int, help="default: the recipe's")


def add_recipe_options(parser: argparse.ArgumentParser, out: str, *, required: bool = True) -> None:
    parser.add_argument(
        "--task",
        "--recipe",
        required=required,
        metavar="NAME_OR_TOML",
        help=f"{', '.join(shipped_recipes())}, or a recipe of your own",
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help=f"default: {out}")
    parser.add_argument("--overwrite", action="store_true", help="replace what --out holds")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    add_data_options(parser)


def recipe_from(args: argparse.Namespace, base: str | Table, *settings: str) -> Recipe:
    seed = [] if args.seed is None else [f"seed={args.seed}"]
    recipe = load_recipe(base, args.preset, [*args.set, *settings, *seed])
    known = {data.source: data for data in recipe.data}
    data = [known.get(source) or Data(source=source) for source in args.data or known]
    given = {name: getattr(args, name) for name in (*FileOptions.__annotations__, "label")}
    given["channels"] = (channel := given.pop("channel")) and (channel,)
    changes = {name: value for name, value in given.items() if value}
    recipe = replace(
        recipe,
        data=tuple(replace(each, **changes) for each in (data if args.data else recipe.data)),
        split=SPLITS.get(args.split, recipe.split),
    )
    recipe.__post_init__()
    return recipe


def free_folder(args: argparse.Namespace, default: Path, marker: str) -> Path:
    """Return --out, unless an earlier result would be lost."""
    folder: Path = args.out or default
    if (folder / marker).exists() and not args.overwrite:
        raise UserError(f"{folder} already holds {marker}: give another --out, or --overwrite")
    return folder
