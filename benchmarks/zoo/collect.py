"""Fill a batch with models that fail on the builder at hand."""

import json
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from benchmarks.zoo.build_worker import LEVEL
from benchmarks.zoo.builder import Build, Builder, Ending
from benchmarks.zoo.case import Case, Recipe, cases_in
from benchmarks.zoo.cause import cause_of, first_error
from benchmarks.zoo.child import ChildFailed, in_child
from benchmarks.zoo.sources import SOURCES

MOST_OF_A_CAUSE = 3
EXPORT_SECONDS = 60
BUILD_SECONDS = 90


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    write: Callable[[Path], Case]  # into an empty folder
    existing: Case | None = None  # which can be built ahead of its turn


@dataclass(frozen=True)
class Attempt:
    outcome: str
    detail: str = ""


def exported(seed: int, sources: list[str]) -> Iterator[Candidate]:
    from benchmarks.zoo.export import export, warm_up
    from benchmarks.zoo.recipes import recipes

    def write(recipe: Recipe, folder: Path) -> Case:
        return in_child(partial(export, recipe, folder), EXPORT_SECONDS, folder.parent / "last-export.log")

    warm_up()
    for recipe in recipes(seed, sources):
        yield Candidate(recipe, partial(write, recipe))


def copied(folders: list[Path]) -> Iterator[Candidate]:
    def write(case: Case, folder: Path) -> Case:
        shutil.copytree(case.folder, folder, dirs_exist_ok=True)
        return Case(folder, case.recipe, case.profile)

    for folder in folders:
        for case in sorted(cases_in(folder), key=lambda case: case.recipe.seed):  # names would sort by source
            yield Candidate(case.recipe, partial(write, case), case)


@dataclass(frozen=True)
class Batch:
    """With no builder, every export is kept, for another machine to choose from."""

    folder: Path
    size: int
    builder: Builder | None
    used: frozenset[str] = frozenset()  # the names of earlier batches' cases, in lower case
    is_mixed: bool = False  # hold each source to its share
    level: int | None = None  # of the builder's optimization
    jobs: int = 1  # builds at once, of exports that exist

    @property
    def journal(self) -> Path:
        return self.folder / "attempts.jsonl"

    def fill(self, candidates: Iterable[Candidate]) -> list[Case]:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.journal.touch()
        tried = {Recipe(**json.loads(line)["recipe"]) for line in self.journal.read_text().splitlines()}
        kept = cases_in(self.folder)
        with ThreadPoolExecutor(self.jobs) as pool:
            fresh = (x for x in candidates if x.recipe not in tried and x.recipe.name.lower() not in self.used)
            for candidate, ahead in self.started(fresh, pool):
                if len(kept) >= self.size:
                    break
                if self.has_room(candidate.recipe, kept):
                    start = time.monotonic()
                    attempt = self.attempt(candidate, ahead, kept)
                    self.record(candidate.recipe, attempt, time.monotonic() - start)
                    kept = cases_in(self.folder)
            pool.shutdown(cancel_futures=True)
        return kept

    def started(
        self, candidates: Iterable[Candidate], pool: ThreadPoolExecutor
    ) -> Iterable[tuple[Candidate, Future[Build] | None]]:
        """Each with its build, if that is begun ahead. They are still taken in order, so the batch is the same."""
        if self.jobs == 1:
            return ((candidate, None) for candidate in candidates)
        return [
            (candidate, candidate.existing and pool.submit(self.build, candidate.existing)) for candidate in candidates
        ]

    def flags_for(self, model: onnx.ModelProto) -> tuple[str, ...]:
        assert self.builder
        level = [] if self.level is None else [f"{LEVEL}{self.level}"]
        return (*self.builder.flags_for(model), *level)

    def build(self, case: Case) -> Build:
        assert self.builder
        flags = self.flags_for(onnx.load(case.model))
        return self.builder.build(case.model, case.profile, flags, seconds=BUILD_SECONDS)

    def has_room(self, recipe: Recipe, kept: list[Case]) -> bool:
        if any(case.recipe.name == recipe.name for case in kept):
            return False
        alike = sum(case.recipe.source == recipe.source for case in kept)
        return not self.is_mixed or alike < math.ceil(SOURCES[recipe.source].share * self.size)

    def attempt(self, candidate: Candidate, ahead: Future[Build] | None, kept: list[Case]) -> Attempt:
        draft = self.folder / ".draft"
        if draft.exists():  # left by a run that was killed
            shutil.rmtree(draft)
        draft.mkdir()
        try:
            return self.consider(candidate.write(draft), ahead, kept)
        except ChildFailed as failure:
            return Attempt("not exported", str(failure))
        finally:
            if draft.exists():
                shutil.rmtree(draft)

    def consider(self, case: Case, ahead: Future[Build] | None, kept: list[Case]) -> Attempt:
        if self.builder:
            build = ahead.result() if ahead else self.build(case)
            if build.ending not in (Ending.REFUSED, Ending.FAILED, Ending.CRASHED):
                return Attempt(build.ending.value)
            model = onnx.load(case.model)
            cause = cause_of(build, model)
            if sum(other.cause == cause for other in kept) >= MOST_OF_A_CAUSE:
                return Attempt("enough of its cause", cause)
            case = replace(case, flags=self.flags_for(model), release=self.builder.release)
            case = replace(case, cause=cause, error=first_error(build))
            (case.folder / "build.log").write_text(build.log, "utf-8")
        case.save()
        case.folder.rename(self.folder / case.recipe.name)
        return Attempt("kept", case.cause or "")

    def record(self, recipe: Recipe, attempt: Attempt, seconds: float) -> None:
        with self.journal.open("a") as journal:
            print(json.dumps({"recipe": asdict(recipe), **asdict(attempt), "seconds": round(seconds, 1)}), file=journal)
        print(f"{recipe.name} ({recipe}), {seconds:.0f} s: {attempt.outcome}. {attempt.detail}", flush=True)
