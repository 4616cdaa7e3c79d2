"""The engine alone: encoder, context and ANCR, beside the paper's model run as it is published.

The input is noise, since no step's cost depends on the values.
"""

import argparse
import json
import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from table import Row, format_row, row

from physiostream.model import ancr
from physiostream.model.architecture import Architecture
from physiostream.model.bundle import Bundle
from physiostream.model.engine import Engine
from physiostream.model.nn.cuda import full_precision, pick_device
from physiostream.model.nn.network import Network, torch_library
from physiostream.model.readout import Readout

RECIPES = Path(__file__).parents[1] / "training" / "recipes"
TARGETS = {"sleep": 100, "activity": 50}


def seconds_a_call(work: Callable[[], object], clock: Callable[[], float]) -> float:
    """The median of seven rounds of a tenth of a second or more, after one to warm up."""
    rounds = []
    for _ in range(8):
        began, calls = clock(), 0
        while clock() - began < 0.1:
            work()
            calls += 1
        rounds.append((clock() - began) / calls)
    return float(np.median(rounds[1:]))


def live_batch(engine: Engine, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One window of each of `size` streams."""
    shape = size, len(engine.task.channels), engine.task.window
    windows = np.random.default_rng(0).standard_normal(shape, np.float32)
    return windows, np.arange(size), np.zeros((size, engine.context_size), np.float32)


def paper_model(bundle: Bundle) -> Callable[[torch.Tensor], torch.Tensor]:
    """The `paper` preset, untrained, and ANCR with its n x n inverse worked out beforehand."""
    presets = tomllib.loads((RECIPES / "presets" / "presets.toml").read_text())
    recipe = tomllib.loads((RECIPES / f"{bundle.task.name}.toml").read_text())
    atoms, classes = map(torch.tensor, (bundle.dictionary.atoms, bundle.dictionary.classes))
    sizes = asdict(bundle.architecture) | presets["paper"]["architecture"]
    sizes |= recipe["presets"]["paper"]["architecture"] | {"embedding": atoms.shape[1]}
    network = Network(bundle.task, Architecture.from_dict(sizes)).eval()
    inverse = torch.linalg.inv(atoms @ atoms.T + ancr.RHO * torch.eye(len(atoms)))
    members = torch.nn.functional.one_hot(classes).T.float()
    simplex = ancr.Simplex(len(atoms), torch_library(torch.device("cpu")))

    def label(window: torch.Tensor) -> torch.Tensor:
        query = torch.nn.functional.normalize(network.features(window))
        overlap = query @ atoms.T
        z = delta = torch.zeros_like(overlap)
        for _ in range(ancr.ROUNDS):
            c = (overlap + (ancr.MU * z + delta) / 2) @ inverse
            z = simplex.project(c - delta / ancr.MU)
            delta = delta + ancr.MU * (z - c)
        return (query - (members * c) @ atoms).norm(dim=1).argmin()

    return label


def cpu_rows(task: str) -> Iterator[Row]:
    engine = Engine(task, "cpu")

    def microseconds(size: int) -> float:
        batch = live_batch(engine, size)
        return 1e6 * seconds_a_call(lambda: engine.predict(*batch), time.process_time)

    paper, window = paper_model(engine.bundle), torch.from_numpy(live_batch(engine, 1)[0])
    with torch.inference_mode():
        theirs = 1e6 * seconds_a_call(lambda: paper(window), time.process_time)
    work, unit = f"encoder + ANCR, {task}, batches of", "CPU-us a window"
    yield row(f"{work} 256", unit, microseconds(256) / 256, "paper preset", theirs, TARGETS[task])
    yield row(f"{work} 16", unit, microseconds(16) / 16)
    yield row(f"{work} 1", unit, microseconds(1), target="< 500")


def gpu_rows(task: str) -> Iterator[Row]:
    """Host copies are included on both sides."""
    engine = Engine(task, "cuda")
    bundle, device = engine.bundle, torch.device(engine.device)
    network = Network.of(bundle).to(device)
    readout = Readout(bundle.dictionary, bundle.calibration, torch_library(device))

    @torch.inference_mode()
    def eager(batch: tuple[np.ndarray, ...]) -> list[torch.Tensor]:
        with full_precision():
            embeddings, state = network(*(torch.from_numpy(part).to(device) for part in batch))
            probabilities = readout(embeddings)[0]
        return [result.cpu() for result in (probabilities, embeddings, state)]

    def compare(size: int) -> Row:
        batch = live_batch(engine, size)
        ours = size / seconds_a_call(lambda: engine.predict(*batch), time.perf_counter)
        theirs = size / seconds_a_call(lambda: eager(batch), time.perf_counter)
        work = f"{torch.cuda.get_device_name()}, {task}, batches of {size}"
        return row(work, "windows/s", ours, "eager", theirs, 3)

    yield from map(compare, (16, 256, 16_384))


def rows(device: str = "auto") -> list[Row]:
    """The CPU's rows, on one thread, and the GPU's where there is one; or one device's alone."""
    found, threads = [], torch.get_num_threads()
    if device != "cuda":
        torch.set_num_threads(1)
        found += [each for task in TARGETS for each in cpu_rows(task)]
        torch.set_num_threads(threads)
    if pick_device(device).type == "cuda":
        found += [each for task in TARGETS for each in gpu_rows(task)]
    return found


def part(*_: object) -> list[Row]:
    return rows()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--json", action="store_true", help="one JSON object a row")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device here")
    for each in rows(args.device):
        print(json.dumps(each) if args.json else format_row(each))


if __name__ == "__main__":
    main()
