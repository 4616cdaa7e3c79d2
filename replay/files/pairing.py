"""Which files are recordings, and which files beside them hold their true labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from physiostream.replay.files.formats import EDF_SUFFIXES, TEXT_SUFFIXES, format_of, header_of
from physiostream.replay.files.paths import File, folder_of

_LABEL_SUFFIXES = (".hyp", ".csv_bi", ".xml")
_SEIZURE_LIST = re.compile(r"(?i)chb\w+-summary\.txt|seizures-list-\w+\.txt")
_LABEL_WORD = re.compile(
    r"(?:^|[-_. ])(?:hypnogram|hypno|hyp|labels?|stages?|(?:sleep)?scoring|events|annotations?"
    r"|nsrr|profusion)$"
)
_SIGNAL_WORD = re.compile(r"(?:[-_. ](?:psg|eeg|ieeg|motion|raw|edf))+$")
# Besides notes, these are the tables that BIDS and Sensor Logger put next to a recording.
_NOT_SIGNALS = re.compile(
    r"(?:^|_)(?:readme|licen[cs]e|changes|sha\d*sums|metadata|participants|scans|sessions|channels"
    r"|electrodes|info)$"
)
# A phone app or wristband writes a file for each sensor. These have acceleration, the best first.
_ACCELERATION = ("totalacceleration", "accelerometer", "rawdata", "acc", "linearacceleration")
_SENSORS = re.compile(
    r"(accelerometer|gyroscope|magnetometer)(uncalibrated)?|linearaccelerometer|gravity|metadata"
    r"|orientation|compass|location\w*|barometer|pressure|light|proximity|pedometer|microphone"
    r"|battery\w*|brightness|network|activity|annotation|heartrate|wristmotion|headphone"
    r"|device|time|bvp|eda|hr|ibi|temp|tags"
)


def app_exports(files: Sequence[File]) -> list[list[File]]:
    """Return the files of each folder that has several sensors', with the acceleration first."""
    folders: dict[str, list[File]] = defaultdict(list)
    for file in files:
        if (sensor := sensor_of(file)) in _ACCELERATION or _SENSORS.fullmatch(sensor):
            folder = folder_of(file)
            folders[str(folder_of(folder) if folder.name == "meta" else folder)].append(file)
    order = {sensor: at - len(_ACCELERATION) for at, sensor in enumerate(_ACCELERATION)}
    groups = (sorted(own, key=lambda f: order.get(sensor_of(f), 0)) for own in folders.values())
    return [group for group in groups if len(group) > 1 and sensor_of(group[0]) in order]


def sensor_of(file: File) -> str:
    return re.sub(r"[\W_]", "", file.stem.lower()) if file.suffix.lower() == ".csv" else ""


def pair_files(files: Sequence[File]) -> list[tuple[File, list[File]]]:
    """Return each recording among the files, with the label files that share its name."""
    groups: dict[tuple[str, str], list[File]] = defaultdict(list)
    lists: dict[str, list[File]] = defaultdict(list)
    scorings: dict[str, list[File]] = defaultdict(list)
    for file in filter(_is_candidate, files):
        if file.suffix.lower() == ".xml":
            scorings[_key(file)].append(file)
        if is_seizure_list(file):
            lists[str(file.parent)].append(file)
        else:
            groups[str(file.parent), _key(file)].append(file)
    pairs: list[tuple[File, list[File]]] = []
    for group in groups.values():
        plain = [file for file in group if not is_marked(file)]
        best = min(map(_rank, plain), default=None)
        labels = [file for file in group if is_marked(file) or _rank(file) != best]
        # TUSZ keeps a table by channel, NAME.csv, beside its verdict on the whole recording.
        labels = [file for file in labels if file.suffix.lower() == ".csv_bi"] or labels
        # NSRR keeps its hypnograms in a folder of their own.
        labels = (labels or scorings[_key(group[0])]) + lists[str(group[0].parent)]
        pairs += [(file, labels) for file in plain if _rank(file) == best]
    # A plain `hypnogram.csv` or `labels.csv` belongs to a recording that is alone in its folder.
    counts = Counter(str(file.parent) for file, _ in pairs)
    return [
        (
            file,
            labels
            or (groups.get((str(file.parent), ""), []) if counts[str(file.parent)] == 1 else []),
        )
        for file, labels in pairs
    ]


def label_files_of(file: File) -> list[File]:
    """Return the label files beside one recording."""
    beside: list[File] = [each for each in folder_of(file).iterdir() if each.is_file()]
    # Named on its own, a file is a recording even if another of its name would outrank it.
    rivals = [f for f in beside if _key(f) != _key(file) or is_marked(f) or _rank(f) >= _rank(file)]
    return next((labels for each, labels in pair_files(rivals) if each.name == file.name), [])


def is_seizure_list(file: File) -> bool:
    """Whether it lists the seizures of every recording in its folder."""
    return _SEIZURE_LIST.fullmatch(file.name) is not None


def _is_candidate(file: File) -> bool:
    known = file.suffix.lower() in (*EDF_SUFFIXES, *TEXT_SUFFIXES, *_LABEL_SUFFIXES)
    return (known or bool(format_of(file) and header_of(file) is file)) and not is_note(file)


def is_note(file: File) -> bool:
    return _NOT_SIGNALS.search(file.stem.lower()) is not None


def is_marked(file: File) -> bool:
    """Whether its name says that it holds labels."""
    return file.suffix.lower() in _LABEL_SUFFIXES or bool(_LABEL_WORD.search(file.stem.lower()))


def _rank(file: File) -> int:
    """Of `night.edf` and `night.csv`, or `walk.csv` and `walk.tsv`, the first is the recording."""
    suffix = file.suffix.lower()
    return TEXT_SUFFIXES.index(suffix) + 1 if suffix in TEXT_SUFFIXES else 0


def _key(file: File) -> str:
    key = _SIGNAL_WORD.sub("", _LABEL_WORD.sub("", file.stem.lower()))
    # In Sleep-EDF the eighth character is 0 for the signals, and the scorer for the hypnogram.
    return key[:7] if re.fullmatch(r"s[ct][47]\d{3}[a-z]\w", key) else key
