"""What `reduce check` found, as frozen data, in words and as JSON."""

from dataclasses import dataclass, field
from typing import Any

from oracles.logs.signature import Signature
from reducer.report import fix_words
from reducer.report.as_json import strict
from reducer.report.fix import Fix

OF_A_FIX = (
    "check",
    "cost",
    "engine_ran",
    "comparison",
    "not_compared",
    "no_engine",
    "engine_points",
    "engine_left_out",
)


@dataclass(frozen=True)
class CheckReport:
    name: str  # of the model that was judged
    builder: str = ""
    builds: bool | None = None  # None if it was not tried, since its inputs or outputs differ
    failure: Signature | None = None
    found: Fix = field(default_factory=Fix)  # as if `--fix` had made it

    @property
    def is_same(self) -> bool:
        return self.found.check is not None and self.found.check.verdict == "same"

    @property
    def passed(self) -> bool:
        return bool(self.builds) and self.found.found

    @property
    def headline(self) -> tuple[str, str]:
        """A label, and the rest of its line."""
        if self.passed:
            return "Passed", f"{self.name} builds, and computes the same as the original"
        if self.builds is None:
            return "Failed", f"{self.name} does not have the original's inputs and outputs"
        if self.is_same:
            flaw = "but its engine runs wrongly" if self.builds else "but does not build"
            return "Failed", f"{self.name} computes the same as the original, {flaw}"
        differs = self.found.check is not None and self.found.check.verdict == "differs"
        flaw = "does not compute the same as" if differs else "could not be fully compared with"
        return "Failed", f"{self.name} {'builds, but' if self.builds else 'does not build, and'} {flaw} the original"

    @property
    def sections(self) -> dict[str, list[str]]:
        """Lines under their headings. None is empty."""
        blocker = [self.failure.message[:400], "`reduce --fix` on it goes on from there"] if self.failure else []
        found = {"The build fails with": blocker, **fix_words.check_sections(self.found)}
        return {heading: lines for heading, lines in found.items() if lines}

    def to_json(self) -> dict[str, Any]:
        of_the_fix = self.found.to_json()
        own = {"passed": self.passed, "builder": self.builder, "builds": self.builds}
        failure = self.failure.to_json() if self.failure else None
        return strict({**own, "failure": failure, **{key: of_the_fix[key] for key in OF_A_FIX}})
