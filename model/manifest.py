"""Where bundles are, and what their `bundle.json` says. No weights are read here."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from physiostream.model.errors import UserError
from physiostream.model.task import FAST, STAGES, Task

VERSION = 2
MANIFEST = "bundle.json"
SHIPPED = Path(__file__).parent / "bundles"


def shipped_bundles() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))


def shipped_tasks() -> list[str]:
    return [*shipped_bundles(), f"sleep{FAST}"]


def is_fast(model: str | Path) -> bool:
    """Whether it names the fast form of another model, as `sleep-fast` and `FOLDER-fast` do."""
    return str(model).endswith(FAST) and not (Path(model) / MANIFEST).is_file()


def fast_form(model: str | Path) -> str:
    return str(model).rstrip("/\\") + FAST


def find_bundle(model: str | Path) -> Path:
    """Return the folder of a shipped task or model name, or of the user's own bundle."""
    shipped = shipped_bundles()
    if is_fast(model):
        return find_bundle(str(model).removesuffix(FAST))
    if model in shipped:
        return SHIPPED / model
    for name in shipped:
        if model == read_manifest(SHIPPED / name)["name"]:
            return SHIPPED / name
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    raise UserError(
        f"no task or model {str(model)!r}: name one of {', '.join(shipped_tasks())}, "
        f"or give --model a folder that holds {MANIFEST}"
    )


def is_bundle(model: str | Path) -> bool:
    try:
        return bool(find_bundle(str(model)))
    except UserError:
        return False


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return the manifest as it is stored, in any format that this release reads."""
    try:
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        version = manifest["version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{folder / MANIFEST} is not a bundle's manifest: {error}") from None
    if version not in range(1, VERSION + 1):
        raise UserError(
            f"{folder} has bundle format {version}, and this release reads 1 to {VERSION}: "
            "upgrade physiostream"
        )
    if not isinstance(manifest.get("task"), dict):
        raise UserError(f"{folder / MANIFEST} describes no task: copy or train the bundle again")
    return manifest


def task_of(manifest: dict[str, Any]) -> Task:
    fields = manifest["task"]
    if manifest["version"] == 1:
        # Format 1 left the alarm and the summary to be told from the names of the classes.
        classes = fields.get("classes", ())
        alarm = "seizure" if "seizure" in classes else None
        summary = "sleep" if set(classes) == set(STAGES) else "time"
        fields = fields | {"alarm": alarm, "summary": summary}
    return Task.from_dict(fields)


def load_task(model: str | Path) -> Task:
    """Return the task of a shipped name or a bundle folder."""
    task = task_of(read_manifest(find_bundle(model)))
    return task.fast() if is_fast(model) else task


def id_in(name: str) -> str:
    """Return the id in an `Engine.name`. Embeddings, and so corrections, depend on it alone."""
    return name.partition("+")[0]


def served_models(named: Sequence[str]) -> list[str]:
    """One model a task: those named and their fast forms, and the shipped ones for the rest."""
    chosen: dict[str, str] = {}
    others = {task: task for task in shipped_tasks()}
    for model in named:
        task = load_task(model)
        if chosen.setdefault(task.name, model) != model:
            raise UserError(
                f"{chosen[task.name]} and {model} both serve {task.name}: give one of them"
            )
        if task.has_fast_form:
            others[task.fast().name] = fast_form(model)
    return list((others | chosen).values())
