"""`physiostream train`: make a bundle that `worker --model` serves."""

import argparse
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from physiostream.cli.recipe_options import add_recipe_options, free_folder, recipe_from
from physiostream.model.device import require_extra
from physiostream.model.errors import UserError
from physiostream.model.manifest import MANIFEST, is_bundle, load_task
from physiostream.training.recipe import Mode, recipe_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser, "models/NAME", required=False)
    parser.add_argument(
        "--encoder",
        "--model",
        metavar="NAME_OR_FOLDER",
        help="a model to fine-tune, what `pretrain` wrote, or `none` for random weights "
        "(default: pretrain first, on the same recordings)",
    )
    parser.add_argument(
        "--mode",
        choices=get_args(Mode),
        help="what the labels change (default: finetune, or adapt for a model of these classes)",
    )
    parser.add_argument(
        "--label-fraction", type=float, metavar="SHARE", help="use this share of labels, as 0.01"
    )


def run(args: argparse.Namespace) -> None:
    require_extra("`train`")
    given = {"mode": args.mode, "label_fraction": args.label_fraction}
    settings = [f"tune.{name}={value!r}" for name, value in given.items() if value is not None]
    if args.encoder == "none":
        settings.append("pretrain.enabled=false")
    from_model = args.encoder and is_bundle(args.encoder)
    if not (args.task or from_model):
        raise UserError("say what to train: a --task, or a model to fine-tune as --encoder")
    recipe = recipe_from(args, args.task or recipe_of(args.encoder), *settings)
    if from_model and not args.mode and load_task(args.encoder).classes == recipe.task.classes:
        recipe = replace(recipe, tune=replace(recipe.tune, mode="adapt"))
    folder = free_folder(args, Path("models", recipe.name), MANIFEST)

    from physiostream.model.nn.cuda import pick_device
    from physiostream.training.jobs import train_job
    from physiostream.training.pretrain.pretrained import load_pretrained

    encoder = None if args.encoder in (None, "none") else load_pretrained(Path(args.encoder))
    bundle = train_job(recipe, folder, pick_device(args.device), encoder)
    print(f"{bundle.id} {folder}")
