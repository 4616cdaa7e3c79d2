"""From embeddings to labels: choose the dictionary's atoms, and calibrate ANCR's residuals."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from physiostream.model.ancr import Ancr
from physiostream.model.bundle import Calibration, Dictionary
from physiostream.training.recipe import Readout

_MOST_CLUSTERED = 12_000
# Other labs' windows lie further out than any validation subject's, and must still be labelled.
_MISFIT_QUANTILE = 0.999
_MISFIT_MARGIN = 1.25


def clear_cases(embeddings: Tensor, labels: Tensor, plan: Readout) -> Tensor:
    """Return which windows a linear probe gives their own class clearly; half a class at least.

    Where classes overlap, atoms of both would share a query between them at random.
    """
    some = torch.randperm(len(labels))[: 2 * _MOST_CLUSTERED]
    # A rare class may miss the draw.
    some = torch.cat([some, torch.stack([(labels == k).int().argmax() for k in labels.unique()])])
    counts = labels[some].bincount()
    weights = (counts.max() / counts)[labels[some]] ** plan.balance
    probe = LogisticRegression(C=3, max_iter=500).fit(embeddings[some], labels[some], weights)
    shares = torch.from_numpy(probe.predict_proba(embeddings.numpy()))
    margins = shares.gather(1, labels[:, None])[:, 0] - shares.scatter(1, labels[:, None], 0).amax(
        1
    )
    medians = torch.stack([margins[labels == k].median() for k in range(len(counts))])
    return margins >= medians.clamp(max=plan.margin)[labels]


def build_dictionary(
    embeddings: Tensor, labels: Tensor, subjects: Sequence[str], classes: int, atoms: int
) -> Dictionary:
    """Give each class an equal share of atoms: its k-means centres, or its windows if few."""
    centres, sources, owners = [], [], []
    for label in range(classes):
        members = (labels == label).nonzero()[:, 0]
        members = members[torch.randperm(len(members))[:_MOST_CLUSTERED]]
        points, count = embeddings[members], max(1, atoms // classes)
        cluster = points.unique(dim=0, return_inverse=True)[1]
        if cluster.max() >= count:
            means = KMeans(count, n_init=1, max_iter=30, random_state=label)
            cluster = torch.from_numpy(means.fit_predict(points.numpy()))
        for number in cluster.unique():
            centres.append(points[cluster == number].mean(0))
            sources.append(_source([subjects[row] for row in members[cluster == number].tolist()]))
            owners.append(label)
    return Dictionary(functional.normalize(torch.stack(centres)), torch.tensor(owners), (*sources,))


def code(dictionary: Dictionary, embeddings: Tensor) -> tuple[Tensor, Tensor]:
    """Return ANCR's (windows, classes) residuals and (windows,) misfits."""
    ancr = Ancr(dictionary.atoms, dictionary.classes, int(dictionary.classes.max()) + 1)
    codings = ((each.residuals, each.misfit) for each in map(ancr, embeddings.split(256)))
    residuals, misfits = map(torch.cat, zip(*codings, strict=True))
    return residuals, misfits


def calibrate(residuals: Tensor, labels: Tensor, weights: Tensor, misfits: Tensor) -> Calibration:
    """Fit a scale and class biases by weighted likelihood, and the limit of the familiar."""
    log_scale = torch.tensor(math.log(5.0), dtype=torch.float64, requires_grad=True)
    bias = torch.zeros(residuals.shape[1], dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.LBFGS([log_scale, bias], max_iter=60, line_search_fn="strong_wolfe")
    # A class that no validation subject shows says nothing about its own bias.
    complete = len(labels.unique()) == len(bias)

    def loss() -> Tensor:
        optimiser.zero_grad()
        scores = bias * complete - log_scale.exp() * residuals
        errors = functional.cross_entropy(scores, labels, reduction="none")
        # A handful of errors, often one subject's, must not move the boundaries far.
        prior = (0.005 + 2 / len(labels)) * bias.square().sum()
        prior = prior + (log_scale - math.log(5.0)).square() / len(labels)
        value = errors @ (weights / weights.sum()) + prior
        torch.autograd.backward(value)
        return value

    optimiser.step(loss)
    limit = _MISFIT_MARGIN * float(misfits.quantile(_MISFIT_QUANTILE))
    return Calibration(log_scale.exp().item(), tuple(bias.tolist()), limit)


def limit_alarms(
    calibration: Calibration, alarm: int, residuals: Tensor, share: float
) -> Calibration:
    """Lower the bias of class `alarm` until at most `share` of these windows get that class."""
    scores = torch.tensor(calibration.bias) - calibration.scale * residuals
    others = scores.index_fill(1, torch.tensor(alarm), -torch.inf).amax(1)
    leads = (scores[:, alarm] - others).sort(descending=True).values
    allowed = int(share * len(leads))
    if allowed >= len(leads) or leads[allowed] < 0:
        return calibration
    bias = list(calibration.bias)
    bias[alarm] -= float(leads[allowed]) + 1e-3
    return replace(calibration, bias=tuple(bias))


def _source(subjects: list[str]) -> str:
    (most, _), *others = Counter(subjects).most_common()
    if len(subjects) == 1:
        return most
    return f"mean of {len(subjects)} windows, {'most ' * bool(others)}from {most}"
