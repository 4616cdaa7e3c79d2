"""What this machine and this install can compute with. Nothing here imports torch."""

import ctypes
import sys
from importlib.util import find_spec

from physiostream.model.errors import UserError

DEVICES = ("auto", "cpu", "cuda")
INSTALL_EXTRA = "install physiostream's `torch` extra, as with pip install '.[torch]'"


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_extra(purpose: str) -> None:
    """Raise unless all of the `torch` extra is installed."""
    if missing := [name for name in ("torch", "onnxscript", "sklearn") if not find_spec(name)]:
        raise UserError(f"{purpose} needs {', '.join(missing)}: {INSTALL_EXTRA}")


def has_nvidia_gpu() -> bool:
    """Ask the driver, which takes milliseconds where importing torch takes seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0
