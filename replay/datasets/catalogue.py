"""The public data sets: what they are, where they lie on this machine, and how to fetch them."""

import hashlib
import logging
import os
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from physiostream.model.errors import UserError
from physiostream.replay.files.paths import DAMAGE, list_zip

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Download:
    name: str
    url: str
    checksum: str | None
    """`sha1:HEX` or `sha256:HEX`. Without one, `numbers` is checked."""
    selector: str | None = None
    """What a selector must match for this file to be needed. None is always needed."""
    numbers: str | None = None
    """The SHA-256 of the numbers in a zip's text files, where that of the zip is not known."""


@dataclass(frozen=True)
class Dataset:
    task: str
    about: str
    example: str
    licence: str
    citation: str
    downloads: tuple[Download, ...] = ()


def _sleep_edf() -> tuple[Download, ...]:
    lines = Path(__file__).with_name("sleep-edf-sha1sums.txt").read_text().splitlines()
    base = "https://physionet.org/files/sleep-edfx/1.0.0"
    study = {"SC": "sleep-cassette", "ST": "sleep-telemetry"}
    return tuple(
        Download(name, f"{base}/{study[name[:2]]}/{name}", f"sha1:{digest}", f"{name[:7]}0")
        for digest, name in map(str.split, lines)
    )


def _bonn(letter: str, key: str, numbers: str) -> Download:
    url = f"https://repositori.upf.edu/server/api/core/bitstreams/{key}/content"
    return Download(f"{letter}.zip", url, None, numbers=numbers)


_UCI = "https://archive.ics.uci.edu/static/public"
_KEMP = (
    "Kemp, Zwinderman, Tuk, Kamphuisen, Oberyé (2000). Analysis of a sleep-dependent neuronal "
    "feedback loop: the slow-wave microcontinuity of the EEG. IEEE Trans. Biomed. Eng. 47(9). "
    "Through PhysioNet (Goldberger et al. 2000)."
)
_UCI_TERMS = "CC BY 4.0 as UCI lists it; its README forbids commercial use"

DATASETS = {
    "sleep-edf": Dataset(
        "sleep",
        "Sleep-EDF Expanded: 197 nights with hypnograms, fetched night by night",
        "sleep-edf:SC4001",
        "ODC-By 1.0",
        _KEMP,
        _sleep_edf(),
    ),
    "hapt": Dataset(
        "activity",
        "30 people with a phone on the waist: the raw recordings behind UCI HAR",
        "hapt:exp01",
        _UCI_TERMS,
        "Reyes-Ortiz, Oneto, Samà, Parra, Anguita (2015). Transition-aware human activity "
        "recognition using smartphones. Neurocomputing.",
        (
            Download(
                "hapt.zip",
                f"{_UCI}/341/smartphone+based+recognition+of+human+activities+and+postural"
                "+transitions.zip",
                "sha256:4ac4ae064227c07045a99551876b54d204837e995e298b6488559e209b3deb09",
            ),
        ),
    ),
    "uci-har": Dataset(
        "activity-imu",
        "UCI HAR: the same 30 people, as the 10,299 published windows",
        "uci-har:user02",
        _UCI_TERMS,
        "Anguita, Ghio, Oneto, Parra, Reyes-Ortiz (2013). A public domain dataset for human "
        "activity recognition using smartphones. ESANN.",
        (
            Download(
                "uci-har.zip",
                f"{_UCI}/240/human+activity+recognition+using+smartphones.zip",
                "sha256:c00b803081a5c797cd5e4b83700a9810b38d53d9d84e01917e090e1fdbc81031",
            ),
        ),
    ),
    "motionsense": Dataset(
        "activity",
        "MotionSense: 24 people with a phone in a trouser pocket, with jogging",
        "motionsense:sub_1",
        "MIT",
        "Malekzadeh, Clegg, Cavallaro, Haddadi (2019). Mobile sensor data anonymization. IoTDI.",
        (
            Download(
                "motionsense.zip",
                "https://github.com/mmalekzadeh/motion-sense/raw/master/data/"
                "A_DeviceMotion_data.zip",
                "sha256:bc632abddbb1e92db31daa7b740710bc8f756f90febe385e6f1dc32ff8d92285",
            ),
        ),
    ),
    "bonn": Dataset(
        "seizure-intracranial",
        "Bonn: sets Z O N F S of 100 EEG segments; S is seizure, from inside the skull",
        "bonn:S001",
        "listed both as CC BY 4.0 and as for research and education only",
        "Andrzejak, Lehnertz, Mormann, Rieke, David, Elger (2001). Indications of nonlinear "
        "deterministic and finite-dimensional structures in time series of brain electrical "
        "activity. Phys. Rev. E 64, 061907.",
        (
            _bonn(
                "Z",
                "bb2c41b0-6c8b-4c9c-b7c0-62f4f87c9b48",
                "7116a68d4831f15593c4474f8a577802287027119bd398272d3c8e8b9da0c164",
            ),
            _bonn(
                "O",
                "ca3563e5-09bb-4373-84b3-c707e724432a",
                "2d3a31e01ee8e9991ba0412adb991a3bfcaf119bad60b89c0badd7c098361135",
            ),
            _bonn(
                "N",
                "8b2c6173-2538-41ac-bff9-d569755ade66",
                "b53d7b6aa653a45954a366c41680bad9fc2c33577434299bdf96caa78e957ed6",
            ),
            _bonn(
                "F",
                "91342498-960f-410f-9df8-42f3c4da2b45",
                "88f004e85909b4b66c84fbcec79a3a80dc0b0640af5e7fee4ec916ad01c4ba60",
            ),
            _bonn(
                "S",
                "500b0f1d-aa9b-49c2-abd8-0410acd4b86c",
                "740cc19d49065a581c388dacbc0d5e9a9d00a0e0440880d1125c72c097959148",
            ),
        ),
    ),
    "sleep-edf-excerpt": Dataset(
        "sleep",
        "232 epochs of Sleep-EDF's night SC4001, for tests",
        "sleep-edf-excerpt",
        "ODC-By 1.0",
        _KEMP,
    ),
    "sleep-edf-daytime": Dataset(
        "sleep",
        "19 waking hours of Pz-Oz, from four Sleep-EDF subjects",
        "sleep-edf-daytime:SC401_1",
        "ODC-By 1.0",
        _KEMP,
    ),
    "scalp-eeg": Dataset(
        "seizure",
        "182 seizures of 28 patients on full montages, and 193 people awake; all excerpts",
        "scalp-eeg:chb01_03_2996",
        "ODC-By 1.0 (CHB-MIT, mental arithmetic) and CC BY (the others)",
        "Shoeb (2009), CHB-MIT; Detti (2020), Siena; van Hees et al. (2018), Guinea-Bissau; "
        "Nasrabadi et al. (2020), ADHD children; Zyma et al. (2019), mental arithmetic.",
    ),
    "body-worn": Dataset(
        "activity",
        "66 people with sensors on the wrist, arm, chest, thigh or leg",
        "body-worn:selfback026_wrist",
        "CC BY 4.0, as UCI lists them",
        "Sani, Massie, Wiratunga, Cooper (2017), selfBACK; Weiss, Yoneda, Hayajneh (2019), WISDM; "
        "Altun, Barshan, Tunçel (2010), Daily and Sports Activities.",
    ),
    "ucddb": Dataset(
        "sleep",
        "central EEG of sleep apnoea patients, cut from the UCD database",
        "ucddb:ucddb018",
        "ODC-By 1.0",
        "St. Vincent's University Hospital and University College Dublin Sleep Apnea Database. "
        "Through PhysioNet (Goldberger et al. 2000).",
    ),
    "scalp-seizures": Dataset(
        "seizure",
        "seizure and background excerpts of Siena and CHB-MIT patients",
        "scalp-seizures:PN00",
        "PhysioNet's terms, with attribution",
        "Detti (2020), Siena Scalp EEG Database; Shoeb (2009), CHB-MIT Scalp EEG Database.",
    ),
}


def matcher(selector: str) -> Callable[[str], bool]:
    """Return a test of names: `sub_1` takes no `sub_10`, `*` is anything, and `,` is or."""
    parts = [re.escape(part.strip()).replace(r"\*", ".*") for part in selector.split(",")]
    ends = "|".join(part + r"(?!\d)" * part[-1:].isdigit() for part in parts)
    pattern = re.compile(f"(?<![a-z0-9])(?:{ends})", re.IGNORECASE)
    return lambda name: pattern.search(name) is not None


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("PHYSIOSTREAM_CACHE") or user_cache_path("physiostream")) / name


def own_copy(name: str) -> Path | None:
    """Return the folder or zip of this name under PHYSIOSTREAM_DATA."""
    folder = os.environ.get("PHYSIOSTREAM_DATA")
    places = [Path(folder) / name, Path(folder) / f"{name}.zip"] if folder else []
    return next((place for place in places if place.exists()), None)


def fetch(name: str, selector: str = "") -> list[Path]:
    """Return the cached files that the selector needs, downloading and checking missing ones."""
    downloads, matches = DATASETS[name].downloads, matcher(selector)
    if not downloads:
        raise UserError(
            f"{name} cannot be downloaded: set PHYSIOSTREAM_DATA to the folder with {name}.zip"
        )
    needed = [each for each in downloads if each.selector is None or matches(each.selector)]
    folder = cache_folder(name)
    if missing := [each for each in needed if not (folder / each.name).is_file()]:
        _log.info("Downloading %d file(s) of %s to %s", len(missing), name, folder)
        _log.info("Terms: %s. `physiostream datasets` has the citation.", DATASETS[name].licence)
        _download(missing, folder)
    return [folder / each.name for each in needed]


def _download(downloads: Sequence[Download], folder: Path) -> None:
    import pooch
    import requests
    from tqdm import tqdm

    pooch.get_logger().setLevel(logging.WARNING)
    for number, each in enumerate(downloads, 1):
        title = f"{each.name} ({number}/{len(downloads)})"

        def save(url: str, path: str, _: object, each: Download = each, title: str = title) -> None:
            with tqdm(desc=title, unit="B", unit_scale=True, total=0, leave=False) as bar:
                pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 18)(url, path, None)
            if each.name.endswith(".zip"):
                _check_zip(path, each.numbers)

        try:
            # pooch moves a file into place only once it is whole and its checksum is right.
            pooch.retrieve(each.url, each.checksum, each.name, folder, downloader=save)
        except requests.RequestException as error:
            status = getattr(error.response, "status_code", None)
            fault = f"the server answered {status}" if status else "there is no connection"
        except (ValueError, *DAMAGE):
            fault = "what arrived fails its checksum"
        else:
            continue
        raise UserError(
            f"could not download {each.name}: {fault}. Try again, or get it from {each.url} "
            f"and save it as {folder / each.name}"
        )


def _check_zip(path: str, numbers: str | None) -> None:
    with zipfile.ZipFile(path) as archive:
        if archive.testzip():
            raise ValueError("a member is damaged")
        if numbers:
            texts = (file for file in list_zip(archive) if file.suffix.lower() == ".txt")
            words = b" ".join(word for file in texts for word in file.read_bytes().split())
            if hashlib.sha256(words).hexdigest() != numbers:
                raise ValueError("the numbers differ")
