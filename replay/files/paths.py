"""Files on disk and inside zips, behind one type."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, cast

from physiostream.model.errors import UserError

File: TypeAlias = Path | zipfile.Path

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError)


class FileError(UserError):
    """A fault of one file, whose message begins with that file."""


def list_files(place: Path) -> list[File]:
    """Return the files under a folder or in a zip, less hidden ones, sorted."""
    if place.is_dir():
        paths = (path for path in sorted(place.rglob("*")) if path.is_file())
        return [path for path in paths if not _hidden(path.relative_to(place).as_posix())]
    with blaming(place):
        return list_zip(zipfile.ZipFile(place))


def list_zip(archive: zipfile.ZipFile) -> list[File]:
    names = sorted(name for name in archive.namelist() if name[-1] != "/" and not _hidden(name))
    root = zipfile.Path(archive)
    return [root / name for name in names]


def folder_of(file: File) -> File:
    return cast(File, file.parent)


def size_of(file: File) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Put the file's name in front of any fault that reading it reveals."""
    try:
        yield
    except FileError:
        raise
    except UserError as error:
        raise FileError(f"{file}: {error}") from None
    except DAMAGE as error:
        raise FileError(f"{file}: the archive is damaged ({error})") from None


def _hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.split("/"))
