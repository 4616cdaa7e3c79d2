"""Which format a file's name stands for."""

from typing import NamedTuple

from physiostream.replay.files.paths import File, folder_of

EDF_SUFFIXES = (".edf", ".bdf", ".rec")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")


class Format(NamedTuple):
    name: str
    extra: str
    module: str
    companions: tuple[str, ...] = ()
    """The suffixes of the files that belong to it."""


FORMATS = {
    ".vhdr": Format("BrainVision", "mne", "mne", (".eeg", ".vmrk", ".dat")),
    ".set": Format("EEGLAB", "mne", "mne", (".fdt",)),
    ".fif": Format("FIF", "mne", "mne"),
    ".fif.gz": Format("FIF", "mne", "mne"),
    ".eeg": Format("Nihon Kohden", "mne", "mne", (".21e", ".pnt", ".log")),
    ".lay": Format("Persyst", "mne", "mne", (".dat",)),
    ".cwa": Format("Axivity", "wearables", "skdh.io"),
    ".bin": Format("GENEActiv", "wearables", "skdh.io"),
    ".gt3x": Format("ActiGraph", "wearables", "pygt3x.reader"),
}


def suffix_of(file: File) -> str:
    return ".fif.gz" if file.name.lower().endswith(".fif.gz") else file.suffix.lower()


def format_of(file: File) -> Format | None:
    """Return None for EDF, for text, and for a `.bin` file of some other program."""
    if suffix_of(file) == ".bin":
        with file.open("rb") as handle:
            if b"Device Identity" not in handle.read(64):
                return None
    return FORMATS.get(suffix_of(file))


def header_of(file: File) -> File:
    """Return the file to open: `night.vhdr` for `night.eeg`, if it is there."""
    for suffix, format in FORMATS.items():
        for spelling in (suffix, suffix.upper()) if suffix_of(file) in format.companions else ():
            if (header := folder_of(file) / (file.stem + spelling)).exists():
                return header
    return file
