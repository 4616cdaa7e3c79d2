"""`physiostream upgrade`: rewrite a bundle in today's format."""

import argparse
from pathlib import Path

from physiostream.model.bundle import load_bundle
from physiostream.model.manifest import VERSION, read_manifest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A bundle keeps its id and its labels, and then serves without PyTorch."
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")


def run(args: argparse.Namespace) -> None:
    for folder in args.folders:
        outdated, bundle = read_manifest(folder)["version"] < VERSION, load_bundle(folder)
        if outdated:
            bundle.save(folder)
        print(f"{bundle.id} {folder}")
