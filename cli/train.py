"""`physiostream train`: make a bundle that `worker --model` serves."""

import argparse
from pathlib import Path
from typing import get_args

from physiostream.cli.recipe_options import add_recipe_options, free_folder, recipe_from
from physiostream.model.device import require_extra
from physiostream.model.manifest import MANIFEST
from physiostream.training.recipe import Mode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser, "models/NAME")
    parser.add_argument(
        "--encoder",
        metavar="FOLDER",
        help="what `pretrain` wrote, or `none` to start from random weights "
        "(default: pretrain first, on the same recordings)",
    )
    parser.add_argument(
        "--mode", choices=get_args(Mode), help="how the labels change the encoder (finetune)"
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
    recipe = recipe_from(args, args.task, *settings)
    folder = free_folder(args, Path("models", recipe.name), MANIFEST)

    from physiostream.model.nn.cuda import pick_device
    from physiostream.training.jobs import train_job
    from physiostream.training.pretrain.pretrained import load_pretrained

    encoder = None if args.encoder in (None, "none") else load_pretrained(Path(args.encoder))
    bundle = train_job(recipe, folder, pick_device(args.device), encoder)
    print(f"{bundle.id} {folder}")
