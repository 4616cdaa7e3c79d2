"""The Sensor Logger app's HTTP push, as a stamped chunk."""

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from physiostream.web.gateway.limits import Refusal


class _Reading(msgspec.Struct, gc=False):
    name: str = ""
    time: msgspec.Raw = msgspec.Raw(b"null")
    values: msgspec.Raw = msgspec.Raw(b"null")


class _Push(msgspec.Struct, rename="camel"):
    payload: list[_Reading]
    session_id: str = "default"


class _Axes(msgspec.Struct, gc=False):
    x: float | None
    y: float | None
    z: float | None


_push = msgspec.json.Decoder(_Push).decode
_axes = msgspec.json.Decoder(_Axes, strict=False).decode
_nanoseconds = msgspec.json.Decoder(float, strict=False).decode


def chunk_of_push(body: bytes) -> bytes | None:
    """Return None for a push with no acceleration, such as the app's test."""
    try:
        push = _push(body)
        total, linear, gravity = (
            _readings(push, name) for name in ("totalacceleration", "accelerometer", "gravity")
        )
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Refusal(400, f"this is not a push from Sensor Logger: {error}") from None
    # Android has the total. iOS has only its two parts, which share their times.
    if not len(total) and len(linear):
        if not len(gravity):
            raise Refusal(400, "the models need gravity: turn Gravity on in the app's sensors")
        total = linear
        for axis in (1, 2, 3):
            total[:, axis] += np.interp(total[:, 0], gravity[:, 0], gravity[:, axis])
    if not len(total):
        return None
    times, *samples = np.ascontiguousarray(total.T)
    chunk = {"recording": push.session_id, "unit": "m/s^2", "channels": ["x", "y", "z"]}
    return orjson.dumps(
        chunk | {"times": times, "samples": samples}, option=orjson.OPT_SERIALIZE_NUMPY
    )


def _readings(push: _Push, name: str) -> NDArray[np.float64]:
    """Return rows of Unix seconds, x, y and z, in order of time."""
    own = (each for each in push.payload if each.name == name)
    rows = [(_nanoseconds(e.time) / 1e9, *msgspec.structs.astuple(_axes(e.values))) for e in own]
    return np.array(sorted(rows, key=lambda row: row[0]), float).reshape(-1, 4)
