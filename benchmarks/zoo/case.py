"""A case: a folder with model.onnx, case.json and valid inputs. Reading one needs only numpy."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

POINTS = ("min", "opt", "max")
Feed = dict[str, np.ndarray]
Profile = dict[str, dict[str, list[int]]]  # for each dynamic input, its shape at each of POINTS


@dataclass(frozen=True)
class Recipe:
    source: str
    architecture: str
    exporter: str
    opset: int
    dynamic: str
    afterwards: str
    seed: int

    @property
    def name(self) -> str:
        return f"{self.source}-{self.architecture}"

    def __str__(self) -> str:
        return f"{self.exporter}, opset {self.opset}, dynamic: {self.dynamic}, then: {self.afterwards}"


@dataclass(frozen=True)
class Case:
    """The last four fields are filled in when a builder has failed on the model."""

    folder: Path
    recipe: Recipe
    profile: Profile
    flags: tuple[str, ...] = ()
    release: str | None = None
    cause: str | None = None
    error: str | None = None

    @classmethod
    def load(cls, folder: Path) -> "Case":
        facts = json.loads((folder / "case.json").read_text())
        return cls(folder.resolve(), **{**facts, "recipe": Recipe(**facts["recipe"]), "flags": tuple(facts["flags"])})

    @property
    def model(self) -> Path:
        return self.folder / "model.onnx"

    def save(self) -> None:
        facts = asdict(self)
        del facts["folder"]
        (self.folder / "case.json").write_text(json.dumps(facts, indent=1))

    def save_feeds(self, feeds: dict[str, Feed]) -> None:
        (self.folder / "inputs").mkdir(exist_ok=True)
        for label, feed in feeds.items():
            np.savez_compressed(self.folder / "inputs" / f"{label}.npz", **feed)  # type: ignore[arg-type]

    def feeds(self) -> dict[str, Feed]:
        return {path.stem: dict(np.load(path)) for path in sorted(self.folder.glob("inputs/*.npz"))}

    def arguments(self) -> list[str]:
        """The profile and the flags, as trtexec and `reduce` take them."""
        if not self.profile:
            return list(self.flags)
        shapes = {
            point: ",".join(f"{name}:{'x'.join(map(str, span[point]))}" for name, span in self.profile.items())
            for point in POINTS
        }
        return [*(f"--{point}Shapes={shapes[point]}" for point in POINTS), *self.flags]


def cases_in(batch: Path) -> list[Case]:
    """A folder whose name starts with a dot is still being written."""
    return [Case.load(path.parent) for path in sorted(batch.glob("[!.]*/case.json"))]
