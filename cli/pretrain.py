"""`physiostream pretrain`: learn an encoder from recordings, with no labels."""

import argparse
from pathlib import Path

from physiostream.cli.recipe_options import add_recipe_options, free_folder, recipe_from
from physiostream.model.device import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recipe_options(parser, "encoders/NAME")


def run(args: argparse.Namespace) -> None:
    require_extra("`pretrain`")
    recipe = recipe_from(args, args.task)

    from physiostream.model.nn.cuda import pick_device
    from physiostream.training.jobs import pretrain_job
    from physiostream.training.pretrain.pretrained import DESCRIPTION

    folder = free_folder(args, Path("encoders", recipe.name), DESCRIPTION)
    pretrain_job(recipe, folder, pick_device(args.device))
    print(folder)
