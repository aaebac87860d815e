"""From what the user gave to the first case, a runner and an output folder."""

import hashlib
import importlib
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onnx import ModelProto

from oracles.backends.backend import Traits
from oracles.backends.command import path_in
from oracles.backends.trtexec import TIMING_CACHE
from oracles.flags import Flag, parse_flag, value_of
from oracles.hosting.head_start import close_unused
from oracles.hosting.installs import overwritten_gpu_runtime
from oracles.profile import Profile
from oracles.sample import Arrays
from oracles.shapes import Typed
from oracles.targets.wanted import Wanted
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.feeds import read_feeds
from reducer.graph.load import Source, read_model
from reducer.graph.start import UserModel, first_case, fit_profile, ranged_inputs, with_shapes_of
from reducer.output.writer import Output
from reducer.report.display import Display
from reducer.runner.journal import Journal
from reducer.runner.named_files import named_files
from reducer.runner.reference import HostedReference
from reducer.runner.runner import Runner
from reducer.settings import Settings
from reducer.stages.load.builders import Builder, open_builder, open_release, searching_backend
from reducer.stages.load.invocation import Invocation, resolve


@dataclass(frozen=True)
class Loaded:
    """What a run has, once it is set up. Only the pipeline sees it, and hands each stage what that needs."""

    model: UserModel
    wanted: Wanted
    runner: Runner
    output: Output
    private_paths: tuple[Path, ...]  # to be kept out of what is shared
    typed: tuple[Typed, ...]  # the profiles as they were given
    engine: Path | None = None  # of --loadEngine

    def beside(self, source: Source, proto: ModelProto) -> UserModel:
        """Another model with the same inputs, under the same profiles and flags."""
        profiles = tuple(fit_profile(proto, typed, lambda _: None) for typed in self.typed)
        self.runner.store.adopt_apart(proto, source.folder)
        return replace(self.model, source=source, case=first_case(proto, profiles, self.model.case.flags))


@contextmanager
def load(model: Any, settings: Settings, display: Display) -> Iterator[Loaded]:
    """Leaving the context ends every process and releases the folder."""
    with ExitStack() as stack:
        stack.callback(display.close)
        yield _load(model, settings, display, stack)


def _load(model: Any, settings: Settings, display: Display, stack: ExitStack) -> Loaded:
    notes: list[str] = []  # held back, since the first line names the builder
    overwritten = overwritten_gpu_runtime()
    warnings = [overwritten] if overwritten else []
    try:
        call = resolve(model, settings, notes.append)
        with ThreadPoolExecutor(1) as meanwhile:
            opening = meanwhile.submit(open_builder, call, settings, stack, notes.append)
            source, proto = read_model(call.model)
        builder, graph = opening.result(), proto.graph
        inputs_and_outputs = ([value.name for value in ports] for ports in (walk.real_inputs(graph), graph.output))
        flags = builder.bind_flags(*inputs_and_outputs)
        profiles: tuple[Profile, ...] = tuple(fit_profile(proto, typed, warnings.append) for typed in builder.profiles)
    except Exception:
        for text in notes if settings.log else ():
            display.note(text)
        if overwritten:
            display.warn(overwritten)
        raise
    feeds, typed = _feeds(settings, Case(proto, profiles), builder.profiles), builder.profiles
    if settings.compare and feeds:  # their shapes are the profile of each input for which none was typed
        typed = with_shapes_of(feeds, Case(proto), typed)
        profiles = tuple(fit_profile(proto, one, lambda _: None) for one in typed)
    traits = builder.backend.traits
    inputs = [path for path in (call.path, settings.log, call.engine) if path]
    if isinstance(settings.inputs, str | os.PathLike):
        inputs.append(Path(settings.inputs))
    words = [*settings.command, *map(str, call.flags), *settings.with_files]
    named = [Path(path) for path in map(path_in, words) if os.path.exists(path)]
    read = [*inputs, *(source.folder / file for file in source.files), *filter(Path.is_file, named)]
    output = stack.enter_context(closing(Output(_output_path(call, settings), read, source.digest, settings.compare)))
    display.say("Builder: ", str(builder))
    for text in (*notes, *_release_notes(call, builder)):
        display.note(text)
    for text in () if settings.compare and feeds else dict.fromkeys(warnings):  # the values tell the sizes
        display.warn(text)
    releases = [open_release(named, stack, display.note) for named in settings.also_on]

    depended_on = named_files(words, but=[output.path, *inputs])
    tactics, cache_files = _users_tactics(call, settings, traits, display)
    depended_on += cache_files
    identity = _identity(source, builder, flags, settings)
    journal = stack.enter_context(closing(Journal(output.journal_path, identity, depended_on)))
    reference = stack.enter_context(closing(HostedReference(traits.jobs, output.store, journal)))
    close_unused()
    backend = searching_backend(builder, flags, display.note)
    runner = Runner(backend, output.store, journal, reference, settings.timeout, bool(source.files), releases, tactics)
    stack.callback(runner.close)
    stack.callback(builder.stop)  # before that, since a builder that is kept alive would finish an abandoned build
    stack.callback(runner.abandon)
    output.adopt_weights(proto, source.folder)
    threading.Thread(target=_import_ahead).start()
    original = first_case(proto, profiles, flags)
    private = (output.path, source.folder, *(path.absolute() for path in (*inputs, *named)))
    users = UserModel(source, original, feeds, ranged_inputs(original, typed))
    return Loaded(users, call.wanted, runner, output, private, typed, call.engine)


def _feeds(settings: Settings, case: Case, typed: tuple[Typed, ...]) -> tuple[Arrays, ...]:
    if settings.inputs is None:
        return ()
    bounded = ranged_inputs(case, typed) if settings.compare else case.shapes if case.has_profile else ()
    shapes = [{name: span for name, span in one.shapes.items() if name in bounded} for one in case.profiles]
    return read_feeds(settings.inputs, case.inputs, shapes)


def _users_tactics(call: Invocation, settings: Settings, builder: Traits, display: Display) -> tuple[bytes, list[Path]]:
    """For a comparison: the timing cache of the user's, and its file."""
    given = [*call.flags, *(map(parse_flag, settings.command) if call.tool == "trtexec" else ())]
    path = next((Path(value_of(flag)) for flag in given if flag.name == TIMING_CACHE), None)
    if path is None or not settings.compare:
        return b"", []
    if not builder.has_timing_cache or not path.is_file():
        why = "there is no such file" if builder.has_timing_cache else "this builder takes none"
        display.note(f"ignoring {TIMING_CACHE}={path}: {why}")
        return b"", []
    return path.read_bytes(), [path.resolve()]


def _import_ahead() -> None:
    """What later stages import, while this one waits for the original's build."""
    for module in ("networkx", "jinja2"):
        importlib.import_module(module)


def _output_path(call: Invocation, settings: Settings) -> Path | None:
    if settings.output is None and settings.output_by_name and call.path:
        return Path(f"{call.path.stem}-reduced")
    return settings.output


def _release_notes(call: Invocation, builder: Builder) -> list[str]:
    traits = builder.backend.traits
    if not call.log_release or not traits.release or call.log_release.split(".")[:2] == traits.release.split(".")[:2]:
        return []
    return [f"the log is from TensorRT {call.log_release}, and this is {traits.name}; another release has other bugs"]


def _identity(source: Source, builder: Builder, flags: tuple[Flag, ...], settings: Settings) -> str:
    """What a journal is for. Journals on disk hold it, so its form must not change between releases."""
    parts = (source.digest, builder.backend.traits.identity, *builder.profiles, flags, settings.max_memory)
    return hashlib.sha256(repr(parts).encode()).hexdigest()
