"""`make bench`: every row beside its peer, in one run, on simulated signals."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from pkgutil import resolve_name

sys.path.append(str(Path(__file__).parents[1] / "tests"))
# As in the commands: idle threads would spin, and count as CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from table import format_row

from support.apache import ApacheKafka

PARTS = {
    "capacity": "live:capacity",
    "costs": "live:costs",
    "sustained": "live:sustained",
    "idle": "live:idle_latency",
    "hard": "live:hard_cases",
    "neighbours": "live:neighbours",
    "memory": "live:memory",
    "churn": "live:churn",
    "gateway": "gateway:rows",
    "night": "offline:night",
    "overlap": "offline:overlaps",
    "start": "offline:start_up",
    "interfaces": "interfaces:rows",
    "engine": "engine:part",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seconds", type=float, default=200, help="of each sustained run")
    parser.add_argument("--json", action="store_true", help="one JSON object a row")
    args, out = parser.parse_args(), sys.stdout
    for part in args.only:
        # A broker a part, since a part can leave gigabytes in its log.
        with (
            tempfile.TemporaryDirectory() as folder,
            ApacheKafka(Path(folder)) as apache,
            redirect_stdout(sys.stderr),
        ):
            for one in resolve_name(PARTS[part])(apache.address, args.seconds):
                print(json.dumps(one) if args.json else format_row(one), file=out, flush=True)


if __name__ == "__main__":
    main()
