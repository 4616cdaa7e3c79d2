"""A small simulated task to train on: two rhythms, which any working method tells apart."""

import tomllib

import edfio
import numpy as np
import torch

from physiostream.training.data.corpus import Corpus
from physiostream.training.recipe import Data, load_recipe

RATE, BOUT_SECONDS = 64, 20
HZ = {"slow": 4, "fast": 14}
RECIPE = """
[task]
name = "rhythm"
topic = "eeg"
channels = ["eeg"]
units = ["uV"]
rate = 64.0
min_rate = 64.0
window = 64
hop = 64
classes = ["slow", "fast"]
remove_offset = true

[architecture]
kernels = [4, 8]
widths = [4, 8]
pools = [2, 2]
n_fft = 16
fft_hop = 4
spectral_width = 8
embedding = 8

[pretrain]
steps = 10
batch = 16

[tune]
steps = 40
batch = 16
learning_rate = 0.02

[context]
steps = 60
length = 20
learning_rate = 0.02

[readout]
atoms = 16
"""


def rhythm(rng, name, seconds):
    turn = 2 * np.pi * (HZ[name] + rng.normal(0, 0.3)) / RATE
    wave = 30 * np.sin(turn * np.arange(seconds * RATE) + rng.uniform(0, 7))
    return wave + rng.normal(0, 8, len(wave))


def write_folder(folder, labelled=8, unlabelled=0):
    """Write a user's recordings and interval labels; return the folder and the recipe's path."""
    data = folder / "recordings"
    data.mkdir()
    for number in range(labelled + unlabelled):
        rng, bouts = np.random.default_rng(number), [*HZ, *HZ]
        samples = np.concatenate([rhythm(rng, name, BOUT_SECONDS) for name in bouts])
        signal = edfio.EdfSignal(
            samples, RATE, label="EEG Cz", physical_dimension="uV", physical_range=(-200, 200)
        )
        edfio.Edf([signal]).write(data / f"person{number}.edf")
        if number < labelled:
            rows = [f"{n * BOUT_SECONDS},{BOUT_SECONDS},{name}" for n, name in enumerate(bouts)]
            text = "\n".join(["onset,duration,label", *rows])
            (data / f"person{number}_labels.csv").write_text(text)
    (folder / "rhythm.toml").write_text(RECIPE)
    return data, folder / "rhythm.toml"


def recipe_with(*settings):
    return load_recipe(tomllib.loads(RECIPE), (), settings)


def corpus_of(tracks=6, length=40):
    """Each track is one subject, in bouts of ten windows."""
    rng = np.random.default_rng(0)
    labels = torch.arange(tracks * length) // 10 % 2
    samples = np.concatenate([rhythm(rng, [*HZ][label], 10) for label in labels[::10]])
    return Corpus(
        samples.astype(np.float32).reshape(-1, 1, RATE),
        labels,
        torch.arange(tracks).repeat_interleave(length),
        tuple(f"s{n}" for n in range(tracks)),
        (Data(source="simulated"),) * tracks,
    )
