"""What this machine and this install can compute with. Nothing here imports torch."""

import ctypes
import sys
from importlib.util import find_spec

from physiostream.model.errors import UserError

DEVICES = ("auto", "cpu", "cuda")
INSTALL_TORCH = "install physiostream's `torch` extra, as with pip install '.[torch]'"


def has_torch() -> bool:
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    """Raise unless the `torch` extra is installed, with the exporter that saves a bundle."""
    if not (has_torch() and find_spec("onnxscript")):
        raise UserError(f"{purpose} needs PyTorch and its ONNX exporter: {INSTALL_TORCH}")


def has_nvidia_gpu() -> bool:
    """Ask the driver, which takes milliseconds where importing torch takes seconds."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0
