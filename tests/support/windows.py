"""Simulated windows, as a model is served them."""

from physiostream.replay.simulator import simulate
from physiostream.training.data.cutting import cut_windows


def simulated_windows(task, count):
    recording = simulate(task).between(0, (count + 2) * task.hop_seconds)
    return cut_windows(task, recording.chunks(task)).samples[:count]
