"""Serve a bundle: batches of windows in, probabilities out."""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from physiostream.model.arrays import unit_rows
from physiostream.model.bundle import Bundle, load_bundle
from physiostream.model.cpu import CpuRunner
from physiostream.model.device import DEVICES, INSTALL_EXTRA, has_nvidia_gpu, has_torch
from physiostream.model.errors import UserError
from physiostream.model.task import Floats

if TYPE_CHECKING:
    from physiostream.model.nn.cuda import CudaRunner

log = logging.getLogger(__name__)

_TRIAL_SIZES = (1, 256)
_TRIAL_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Prediction:
    embeddings: Floats
    signatures: Floats
    """What a correction keeps of a window: its embedding, then, where the model has context, the
    encoder's own, which is the same whatever came before."""
    channel_scores: Floats
    """(windows, channels) log-odds of the alarm; no columns unless the task reads every channel."""
    context: Floats
    """(tracks, context_size), after these windows."""
    probabilities: Floats
    """(windows, classes); the largest is the label."""
    familiar: NDArray[np.bool_]
    residuals: Floats
    weights: Floats | None = None
    """(windows, a few): with `evidence`, the heaviest weights, and the `atoms` that have them."""
    atoms: NDArray[np.int64] | None = None


class Engine:
    """Any number of threads may share one."""

    def __init__(
        self, model: Bundle | str | Path, device: str = "auto", *, false_alarms: float | None = None
    ) -> None:
        """`auto` is the GPU if there is one and it gives the CPU's results, and else the CPU.

        `false_alarms` a day moves the alarm's threshold along the bundle's curve.
        """
        if device not in DEVICES:
            raise UserError(f"unknown device {device!r}: use {', '.join(DEVICES)}")
        self.bundle = model if isinstance(model, Bundle) else load_bundle(model)
        self.task, self.id = self.bundle.task, self.bundle.id
        self.name = self.id
        """What its labels name as their model: the id, and then any `false_alarms`."""
        if false_alarms is not None:
            self.bundle, self.name = (
                _at_false_alarms(self.bundle, false_alarms),
                f"{self.id}+{false_alarms:g}",
            )
        self.context_size = self.bundle.architecture.context_size
        self._width = self.bundle.architecture.embedding
        self.signature_size = self._width * (2 if self.context_size else 1)
        self._cpu = CpuRunner(self.bundle)
        self._runner: CpuRunner | CudaRunner = self._cpu
        self.device = "cpu"
        if device == "cuda" or (device == "auto" and has_torch() and has_nvidia_gpu()):
            try:
                self._runner, self.device = self._proven_gpu_runner(), "cuda"
            except Exception as error:
                cause = str(error).strip().partition("\n")[0]
                if device == "cuda":
                    raise UserError(f"the GPU cannot serve {self.id}: {cause}") from None
                log.warning("The GPU cannot serve %s, so the CPU does: %s", self.id, cause)

    # A window that overflows gets probabilities that are not finite, and so gets no label.
    @np.errstate(all="ignore")
    def predict(
        self, windows: Floats, tracks: NDArray[np.int64], context: Floats, *, evidence: bool = False
    ) -> Prediction:
        """Label (windows, channels, samples) in the task's units.

        `tracks` gives each window's row of `context`, where zeros mean a fresh start. A track's
        windows come in time order.
        """
        windows, tracks = _plain(windows, np.float32), _plain(tracks, np.int64)
        context = _plain(context, np.float32)
        if len(windows):
            return self._prediction(*self._runner(windows, tracks, context, evidence))
        none = np.zeros((0, self._width), np.float32)
        read = self._cpu.read(none, evidence)
        return self._prediction(none, none[:, :0], none, context.copy(), *read)

    @np.errstate(all="ignore")
    def preview(
        self,
        windows: Floats,
        tracks: NDArray[np.int64],
        context: Floats,
        advances: NDArray[np.bool_],
        *,
        evidence: bool = False,
    ) -> Prediction:
        """Like `predict`, but a window moves its track's context on only where `advances`."""
        context, passed = context.copy(), Counter[int]()
        rounds = np.empty(len(tracks), int)
        for row, (track, moves) in enumerate(zip(tracks.tolist(), advances.tolist(), strict=True)):
            rounds[row] = passed[track]
            passed[track] += moves
        features, scores = self._runner.features(_plain(windows, np.float32))
        embeddings = np.empty((len(tracks), self._width), np.float32)
        for number in range(rounds.max() + 1):
            # Up to a track's next advance, its windows all read one context, each on its own.
            rows = np.flatnonzero(rounds == number)
            own, moves = tracks[rows], advances[rows]
            embeddings[rows], after = self._cpu.embed(
                features[rows], np.arange(len(rows)), context[own]
            )
            context[own[moves]] = after[moves]
        read = self._cpu.read(embeddings, evidence)
        return self._prediction(features, scores, embeddings, context, *read)

    def probabilities_of(self, embeddings: Floats) -> Floats:
        """Return what the dictionary makes of embeddings that `predict` gave earlier."""
        probabilities: Floats = self._cpu.read(embeddings)[0]
        return probabilities

    def _prediction(
        self, features: Floats, scores: Floats, embeddings: Floats, *rest: NDArray[Any]
    ) -> Prediction:
        signatures = embeddings
        if self.context_size:
            signatures = np.hstack([embeddings, unit_rows(features[:, : self._width])])
        return Prediction(embeddings, signatures, scores, *rest)

    def _proven_gpu_runner(self) -> "CudaRunner":
        """Warm the GPU up. A card that torch has no kernels for, or a full one, fails here."""
        if not has_torch():
            raise UserError(f"it needs PyTorch: {INSTALL_EXTRA}")
        from physiostream.model.nn.cuda import CudaRunner, Gpu

        runner, random = CudaRunner(self.bundle, Gpu()), np.random.default_rng(0)
        for size in _TRIAL_SIZES:
            shape = size, len(self.task.channels), self.task.window
            windows = random.standard_normal(shape, np.float32).cumsum(2)
            inputs = windows, np.arange(size) // 2, np.zeros((size, self.context_size), np.float32)
            ours, wanted = (each(*inputs, False) for each in (runner, self._cpu))
            # These are the embeddings, the context and the probabilities.
            for got, expected in zip(ours[2:5], wanted[2:5], strict=True):
                if not np.allclose(got, expected, _TRIAL_TOLERANCE, _TRIAL_TOLERANCE):
                    raise ArithmeticError("its results differ from the CPU's")
        return runner


def _at_false_alarms(bundle: Bundle, a_day: float) -> Bundle:
    task = bundle.task
    if not (task.alarm and bundle.calibration.alarm_curve):
        raise UserError(f"{bundle.id} has no curve of false alarms: leave --false-alarms out")
    alarm = task.classes.index(task.alarm)
    return replace(bundle, calibration=bundle.calibration.with_false_alarms(alarm, a_day))


def _plain(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """Contiguous and writeable, as torch and ONNX Runtime need; copied only if it is not."""
    return (
        array if array.dtype == dtype and array.flags.carray else np.array(array, dtype, order="C")
    )
