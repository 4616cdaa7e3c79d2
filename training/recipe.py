"""Recipes: the TOML that says what to train, on which subjects, and how. See docs/training.md."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta

from physiostream.model.architecture import Architecture
from physiostream.model.errors import UserError
from physiostream.model.manifest import find_bundle, read_manifest, task_of
from physiostream.model.task import STAGES, Task
from physiostream.stream.signals.kinds import kind_of

RECIPES = Path(__file__).parent / "recipes"
PRESETS = RECIPES / "presets" / "presets.toml"

Table: TypeAlias = dict[str, Any]
Count: TypeAlias = Annotated[int, Meta(ge=1)]
Positive: TypeAlias = Annotated[float, Meta(gt=0)]
Weight: TypeAlias = Annotated[float, Meta(ge=0)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Mode: TypeAlias = Literal["frozen", "projection", "finetune", "semitime", "adapt"]


class _Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Data(_Section, frozen=True):
    source: str
    channels: tuple[str, ...] = ()
    """EEG channels to learn from, each as a recording of its own. None means the task's choice."""
    unit: str | None = None
    rate: Positive | None = None
    time_column: str | None = None
    time_unit: str | None = None
    stage_codes: str | None = None
    label: str | None = None
    """Give every window this class."""
    weight: Positive = 1.0
    """How often a window of this source is drawn, relative to others."""
    even: bool = False
    """`weight` is then that of each class of the whole source, and its subjects share it evenly."""
    aftermath: bool = False
    """All of its time outside alarms comes within minutes after one, so it is scored apart."""
    encoder_only: bool = False
    """For excerpts, which would mislead the context and the calibration."""
    starts_only: bool = False
    """For excerpts that may stand for a stream's first minutes, and not for a whole recording."""
    false_alarms: Share = 1.0
    """The most validation windows of this source that may wrongly get the `alarm` class."""
    augment: tuple[Table, ...] = ()
    """Changes each recording once, as it is read to learn from."""


class Split(_Section, frozen=True):
    """Subjects, as patterns such as `hapt:0?`. All others train."""

    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    only: tuple[str, ...] = ("*",)
    hold_out: bool = True
    """Without it, nobody validates, and the model is calibrated on its training subjects."""


class Schedule(_Section, frozen=True):
    steps: Annotated[int, Meta(ge=0)] = 2000
    batch: Annotated[int, Meta(ge=2)] = 128
    learning_rate: Positive = 3e-3
    weight_decay: Weight = 0.05
    optimiser: Literal["adamw", "adam"] = "adamw"
    """`adamw` warms up and decays its rate; `adam` keeps it constant, as the paper does."""


class Pretraining(Schedule, frozen=True):
    enabled: bool = True
    """Whether `train` pretrains first when it is given no encoder."""
    epochs: Count | None = None
    """Replaces `steps`."""
    weak: tuple[Table, ...] = ({"name": "scale"},)
    strong: tuple[Table, ...] = ({"name": "permute"}, {"name": "jitter"})
    pretexts: dict[str, Weight] = msgspec.field(
        default_factory=lambda: {"cross_prediction": 1.0, "contextual_contrast": 0.7}
    )
    loss: str = "nt_xent"
    temperature: Positive = 0.2
    spectral_weight: Weight = 1.0
    ahead: Count = 4
    transformer_width: Annotated[int, Meta(ge=4, multiple_of=4)] = 32
    transformer_layers: Count = 1


class Tuning(Schedule, frozen=True):
    mode: Mode = "finetune"
    augment: tuple[Table, ...] = ({"name": "scale"},)
    backdrop: str | None = None
    """The class that `overlay` lays windows on."""
    backdrop_augment: tuple[Table, ...] = ()
    """Applied before `augment`, and only to windows of that class."""
    unfamiliar: tuple[Table, ...] = ()
    """Turns a window into one that must get no label."""
    either: dict[str, tuple[str, ...]] = {}
    """Labels that stand for any one of several classes, such as stairs that go up or down."""
    channels: tuple[Count, ...] = (6, 6, 6, 6, 1)
    """For a task that reads every channel: how many a batch draws of each window, one at random."""
    label_fraction: Annotated[float, Meta(gt=0, le=1)] = 1.0
    balance: Share = 0.5
    """0 draws classes as often as they occur, and 1 equally often."""
    smoothing: Share = 0.05
    pseudo_labels: Weight = 0.0
    """The weight of learning from its own confident labels of unlabelled windows."""


class ContextTuning(Schedule, frozen=True):
    """A batch is `batch` streams, each a stretch of up to `length` windows."""

    steps: Annotated[int, Meta(ge=0)] = 1000
    batch: Annotated[int, Meta(ge=2)] = 8
    length: Count = 200
    devices: Annotated[int, Meta(ge=0)] = 2
    """Copies of each recording as `augment` changes it, the same way throughout."""
    augment: tuple[Table, ...] | None = None
    """None means those of `[tune]`."""
    splice: Count = 1
    """A stream joins up to this many stretches, for data whose recordings have one class each."""
    shuffle: bool = False
    """Put a stretch's bouts in a random order, where all recordings follow one protocol."""
    lead_class: str | None = None
    lead_windows: Count = 960
    """Some streams begin with up to this many windows of `lead_class`."""
    starts: Annotated[int, Meta(ge=0)] = 0
    """Short streams in each batch besides, most of which begin in `lead_class`."""
    balance: Share = 0.0
    noise: Weight = 0.1


class ReadoutPlan(_Section, frozen=True):
    atoms: Count = 512
    margin: Share = 0.3
    """How far a linear probe must prefer a window's own class for it to shape an atom."""
    balance: Share = 0.0
    """0 calibrates to the validation subjects' mix of classes, and 1 to an equal mix."""
    least_share: Share = 0.5
    """At least this share of each class, the clearest, gives atoms."""
    misfit_margin: Positive = 1.25
    """A window is unfamiliar at this many times the misfit that 99.9% of calibration is under."""
    prior: dict[str, Positive] = {}
    """How much likelier a class is in life than in the data, such as 0.3 for a rare one."""
    alarm: str | None = None
    """It becomes the task's `alarm`."""
    false_alarms_a_day: Positive | None = None
    """Set the alarm's threshold by false events in the calibration subjects' background."""


class Adapting(Schedule, frozen=True):
    """Tuning a whole bundle. A batch is `batch` streams, each of up to `length` windows."""

    steps: Annotated[int, Meta(ge=0)] = 150
    batch: Annotated[int, Meta(ge=2)] = 6
    learning_rate: Positive = 3e-4
    weight_decay: Weight = 0.0
    length: Count = 60
    anchor: Weight = 1.0
    """The weight of staying as the bundle was, on windows that `[tune]` has augmented."""


class Recipe(_Section, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[\w.-]+$")]
    task: Task
    architecture: Architecture
    data: tuple[Data, ...] = ()
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    split: Split = Split()
    sleep_period: bool = False
    """Of a scored recording over 12 hours long, keep the sleep and 30 minutes either side."""
    optional: tuple[str, ...] = ()
    """Classes that the model goes without when no training recording has them."""
    pretrain: Pretraining = msgspec.field(default_factory=Pretraining)
    tune: Tuning = Tuning()
    context: ContextTuning = ContextTuning()
    readout: ReadoutPlan = ReadoutPlan()
    adapt: Adapting = Adapting()

    def __post_init__(self) -> None:
        named = self.context.lead_class, self.tune.backdrop
        for name in (*named, *(data.label for data in self.data)):
            if name is not None and name not in self.task.classes:
                raise UserError(
                    f"{name!r} is not one of the classes {', '.join(self.task.classes)}"
                )


def shipped_recipes() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(
    recipe: str | Table, presets: Sequence[str] = (), settings: Sequence[str] = ()
) -> Recipe:
    """Read a shipped name, a TOML file or its fields; apply presets, then `KEY=VALUE` settings."""
    fields = _with_bases(recipe) if isinstance(recipe, str) else dict(recipe)
    known = _merged(_toml(PRESETS), fields.pop("presets", {}))
    for preset in presets:
        if preset not in known:
            raise UserError(f"no preset {preset!r}: there are {', '.join(known)}")
        fields = _merged(fields, known[preset])
    for setting in settings:
        try:
            fields = _merged(fields, tomllib.loads(setting))
        except tomllib.TOMLDecodeError:
            raise UserError(
                f"--set takes TOML, such as tune.steps=500 or 'name=\"mine\"', not {setting!r}"
            ) from None
    try:
        task = _task(fields)
        kind_of(task)
        sizes = Architecture.from_dict(fields.get("architecture", {}))
        fields = {"name": task.name, **fields, "task": task, "architecture": sizes}
        return msgspec.convert(msgspec.to_builtins(fields), Recipe)
    except (msgspec.ValidationError, AttributeError, TypeError) as error:
        raise UserError(f"the recipe is not valid: {error}") from None


def recipe_of(model: str | Path) -> Table:
    """Return the fields of the recipe that made a bundle, with the task as it now is."""
    manifest = read_manifest(find_bundle(model))
    return {**manifest.get("training", {}).get("recipe", {}), "task": asdict(task_of(manifest))}


def recipe_fields(recipe: Recipe) -> Table:
    """Return the recipe for a manifest, where a path is cut to its last part."""
    fields: Table = msgspec.json.decode(msgspec.json.encode(recipe))
    for data in fields["data"]:
        data["source"] = re.sub(r".*[/\\](?=.)", "", data["source"])
    return fields


def _task(fields: Table) -> Task:
    """A task of the five sleep stages gets a night's summary, unless it asks for another."""
    given = fields.get("task", {})
    usual = {"summary": "sleep"} if {*STAGES} <= {*given.get("classes", ())} else {}
    alarm = fields.get("readout", {}).get("alarm")
    return Task.from_dict(usual | given | ({"alarm": alarm} if alarm else {}))


def _with_bases(recipe: str, seen: tuple[Path, ...] = ()) -> Table:
    path = RECIPES / f"{recipe}.toml" if recipe in shipped_recipes() else Path(recipe)
    if not path.is_file():
        raise UserError(
            f"no task or recipe {recipe!r}: name one of {', '.join(shipped_recipes())}, "
            "or a TOML file"
        )
    if path.resolve() in seen:
        raise UserError(f"{path} is its own base")
    fields = _toml(path)
    if base := str(fields.pop("base", "")):
        beside = base if base in shipped_recipes() else str(path.parent / base)
        inherited = _with_bases(beside, (*seen, path.resolve()))
        inherited.pop("name", None)
        return _merged(inherited, fields)
    return fields


def _toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not TOML: {error}") from None


def _merged(old: Table, new: Table) -> Table:
    merged = dict(old)
    for key, value in new.items():
        both = isinstance(value, dict) and isinstance(old.get(key), dict)
        merged[key] = _merged(old[key], value) if both else value
    return merged
