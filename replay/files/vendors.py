"""What each vendor's export means, where its table does not say. The first that fits is taken."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from physiostream.replay.files.plausible import COUNTS, ROTATION


@dataclass(frozen=True)
class Vendor:
    mark: str
    """Found in the file's name and first lines, whose cells are joined by tabs. Its groups may be
    the `start`, the `rate`, and a `count` of channels."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Patterns of headings, and their unit."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Patterns of headings, and what the reader would call them. Each name is given only once."""
    header: str = ""
    """For a table that has none. `*` stands for `count` channels of EEG."""
    title_rows: int = 0
    """Rows that look like data, and are not."""
    scale: float = 1
    rate: float | None = None
    refusal: str = ""


VENDORS = {
    "ActiGraph epochs": Vendor(
        r"epoch period.*\d:(?!00:00)\d\d:\d\d|\baxis ?1\W+axis ?2\b",
        refusal=f"this is an ActiGraph epoch file; {COUNTS}",
    ),
    "a phone's gravity": Vendor(
        r"\Agravity\.", refusal="it holds gravity alone: name the folder that it is in"
    ),
    "a phone's gyroscope": Vendor(r"\Agyroscope\.\w+\n[^\n]*\tz\ty\tx", refusal=ROTATION),
    "Empatica E4": Vendor(
        r"\n(?P<start>\d[^\t]{8,})\t(?P=start)\t(?P=start)\n+(?P<rate>[1-9][-+e\d.,]+)\t(?P=rate)\t",
        header="x (g),y (g),z (g)",
        title_rows=2,
        scale=1 / 64,
    ),
    "GENEActiv": Vendor(r"Device Type\tGENEActiv", header="time,x (g),y (g),z (g)"),
    "OpenBCI": Vendor(
        r"OpenBCI Raw E[EX]G Data\W+Number of channels\W+(?P<count>\d+)",
        units={r"E[EX]G .*": "uV"},
        header="Sample Index,*,Accel 0,Accel 1,Accel 2,Time of day,Timestamp",
    ),
    "Mind Monitor": Vendor(r"\bRAW_(TP9|AF7)\b", units={r"RAW_\w+": "uV"}, rate=256),
    "muse-lsl": Vendor(r"\ntimestamps\tTP9\tAF7\tAF8\tTP10", units={r"(TP|AF)\d+": "uV"}),
    "Physics Toolbox": Vendor(r"\bgFx\b", names={r"gF([xyz])": r"\1", r"a([xyz])": r"linear \1"}),
    "Shimmer": Vendor(
        r"_Accel_(LN|WR)_X_CAL",
        names={
            r".*Accel_LN_([XYZ])_CAL": r"\1",
            r".*Accel_WR_([XYZ])_CAL": r"\1",
            r".*Gyro_([XYZ])_CAL": r"g\1",
        },
    ),
    # Its `SampleTimeFine` counts ticks of no stated length.
    "Xsens MT": Vendor(r"\n//.*\n.*Counter\t", names={r"SampleTime(Fine|Coarse)": r"ticks \1"}),
}


def vendor_of(text: str) -> tuple[Vendor, dict[str, str]]:
    for vendor in VENDORS.values():
        if found := re.search(vendor.mark, text, re.IGNORECASE):
            return vendor, found.groupdict()
    return Vendor(""), {}
