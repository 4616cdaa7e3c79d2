"""List the public data sets, with licence and citation."""

import argparse
import textwrap

from physiostream.model.errors import UserError
from physiostream.replay.datasets.catalogue import DATASETS, cache_folder, fetch, own_copy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--download", metavar="NAME[:SELECTOR]", help="fetch a set now, and print its files"
    )


def run(args: argparse.Namespace) -> None:
    if args.download:
        name, _, selector = args.download.partition(":")
        if name not in DATASETS:
            raise UserError(f"there is no data set {name!r}: choose from {', '.join(DATASETS)}")
        if not (files := fetch(name, selector)):
            raise UserError(f"nothing matches {selector!r}: try {DATASETS[name].example}")
        print(*files, sep="\n")
        return
    for name, dataset in DATASETS.items():
        if not dataset.downloads and not own_copy(name):
            continue
        rows = {
            "licence": dataset.licence,
            "cite": dataset.citation,
            "here": _whereabouts(name),
            "try": f"physiostream classify {dataset.example} --task {dataset.task}",
        }
        print(f"{name}: {dataset.about}")
        for title, text in rows.items():
            lines = textwrap.wrap(text, 88, break_long_words=False, break_on_hyphens=False)
            print(f"  {title:<9}" + f"\n{'':11}".join(lines))
        print()


def _whereabouts(name: str) -> str:
    if own := own_copy(name):
        return str(own)
    folder, downloads = cache_folder(name), DATASETS[name].downloads
    if count := sum((folder / each.name).is_file() for each in downloads):
        return f"{count} of {len(downloads)} files in {folder}"
    return f"not yet; the first use downloads it to {folder}"
