"""A real LSL outlet, as a process: `outlet.py NAME TYPE SAMPLES.npy RATE START LABEL:UNIT...`.

It pushes the samples once an inlet is listening, stamped from START on LSL's clock, and skips
those that are NaN. It stays until its standard input closes.
"""

import sys

import numpy as np
import pylsl

name, kind, path, rate, start, *channels = sys.argv[1:]
samples, source = np.load(path).T, "openbcigui" if name.startswith("obci_") else "serial7"
info = pylsl.StreamInfo(name, kind, samples.shape[1], float(rate), "float32", source)
described = info.desc().append_child("channels")
for label, unit in (channel.split(":") for channel in channels):
    described.append_child("channel").append_child_value("label", label).append_child_value(
        "unit", unit
    )
outlet = pylsl.StreamOutlet(info)
print("ready", flush=True)
if outlet.wait_for_consumers(60):
    for index, row in enumerate(samples):
        if not np.isnan(row[0]):
            outlet.push_sample(row.tolist(), float(start) + index / float(rate))
sys.stdin.read()
