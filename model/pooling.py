"""One set of features from any number of channels, for a task that reads every channel."""

from collections.abc import Callable

from physiostream.model.arrays import NUMPY, Array, ArrayLibrary

UNUSED = -1e4
"""The score of a channel that has dropped out."""
# A channel that scores a little under the chosen ones counts in part. With a hard cut, rounding
# could swap two channels, and a label would depend on the size of its batch.
_FADE = 0.1


def pooled_features(
    windows: Array, encode: Callable[[Array], Array], top: int, library: ArrayLibrary = NUMPY
) -> tuple[Array, Array]:
    """Encode (windows, channels, samples); return (windows, n) features and each channel's score.

    With `top` 0, a window is encoded whole, and there are no scores. Otherwise each channel is
    encoded alone, its last feature is its score for the alarm, and the features of the `top`
    channels by score are averaged. A channel of zeros has dropped out.
    """
    if not top:
        features = encode(windows)
        return features, features[:, :0]
    xp, (count, channels, samples) = library.namespace, windows.shape
    features = encode(windows.reshape(-1, 1, samples)).reshape(count, channels, -1)
    usable = (windows != 0).any(2)
    scores = xp.where(usable, features[:, :, -1], UNUSED)
    least = -library.sort_rows(-scores)[:, min(top, channels) - 1]
    shares = library.constant((1 + (scores - least[:, None]) / _FADE).clip(0, 1) * usable)
    return (shares[:, None] @ features)[:, 0] / shares.sum(1)[:, None], scores
