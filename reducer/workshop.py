"""Everything that a run holds open, set up from what the user gave."""

import contextlib
import hashlib
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oracles import runtime
from oracles.commands.command import path_in
from oracles.errors import MachineError
from oracles.hosting.job import HostSetup, Job
from oracles.hosting.pool import Placement, Pool
from oracles.oracle import Oracle
from oracles.target import Wanted
from oracles.tensorrt.oracle import TensorRTOracle
from reducer.builders import open_builder, open_release
from reducer.case import Case
from reducer.folder import JOURNAL, WEIGHTS, Folder
from reducer.graph import probe, walk
from reducer.graph.load import Source, read_model
from reducer.graph.start import first_case, fit_profile
from reducer.graph.weights import Store
from reducer.invocation import resolve
from reducer.report.display import Display
from reducer.session.journal import Journal
from reducer.session.trials import Trials
from reducer.settings import Settings

MOST_PROBERS = 4


@dataclass
class Workshop:
    settings: Settings
    wanted: Wanted
    display: Display
    started: float
    source: Source
    original: Case
    oracle: Oracle
    releases: list[TensorRTOracle]
    folder: Folder
    temporary: Any  # keeps a temporary output folder in existence
    journal: Journal
    prober: probe.Prober
    trials: Trials
    private_paths: list[Path]
    weights_in_use: bool = False  # the model on disk refers to the store

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def store_name(self) -> str:
        return self.trials.store.folder.relative_to(self.folder.path).as_posix()


def open_workshop(model: Any, settings: Settings, display: Display, started: float, stack: ExitStack) -> Workshop:
    notes: list[str] = []  # held back, since the first line names the builder
    warnings: list[str] = []
    try:
        call = resolve(model, settings, notes.append)
        with ThreadPoolExecutor(1) as meanwhile:
            opening = meanwhile.submit(open_builder, call, settings, stack, notes.append)
            source, proto = read_model(call.model)
        builder = opening.result()
        oracle, graph = builder.oracle, proto.graph
        flags = builder.bind_flags(
            [value.name for value in walk.real_inputs(graph)], [value.name for value in graph.output]
        )
        shapes, values = fit_profile(proto, builder.profile, warnings.append)
    except Exception:
        for text in notes if settings.log else ():
            display.note(text)
        raise
    setup = HostSetup(env=runtime.ENVIRONMENT, memory=probe.MEMORY)
    probers = Placement(setup, min(oracle.jobs, MOST_PROBERS)).open("onnxruntime")
    stack.callback(probers.close)
    warming = threading.Thread(target=_warm, args=(probers,))
    warming.start()
    stack.callback(warming.join)
    releases = [open_release(python, stack) for python in settings.also_on]
    output = settings.output or (Path(f"{call.path.stem}-reduced") if settings.output_by_name and call.path else None)
    temporary = None if output else tempfile.TemporaryDirectory(prefix="reduce-", ignore_cleanup_errors=True)
    inputs = [path for path in (call.path, settings.log) if path]
    folder = Folder(output or Path(temporary.name if temporary else ""), inputs)
    stack.callback(folder.close)
    display.builder(oracle.name)
    if call.log_release and oracle.release and call.log_release.split(".")[:2] != oracle.release.split(".")[:2]:
        notes.append(
            f"the log is from TensorRT {call.log_release}, and this is {oracle.name}; another release has other bugs"
        )
    for text in notes:
        display.note(text)
    for text in warnings:
        display.warn(text)
    store = Store(folder.path / WEIGHTS / source.digest[:12])
    identity = hashlib.sha256(
        repr((source.digest, oracle.identity, builder.profile, flags, settings.max_memory)).encode()
    )
    journal = Journal(folder.path / JOURNAL, identity.hexdigest())
    stack.callback(journal.close)
    trials = Trials(oracle, store, journal, bool(source.files))
    name = f"{WEIGHTS}/{store.folder.name}"
    in_use = name in folder.files  # by an earlier run's model
    stack.callback(lambda: None if (shop.weights_in_use if shop else in_use) else folder.remove([name]))
    stack.callback(trials.close)
    shop = None
    folder.claim(name)
    store.adopt(proto, source.folder)
    original = first_case(proto, shapes, values, flags)
    words = map(path_in, (*settings.command, *map(str, call.flags)))
    named = [Path(word) for word in words if os.path.exists(word)]
    paths = [folder.path, source.folder, *(path.absolute() for path in (*inputs, *named))]
    shop = Workshop(
        settings,
        call.wanted,
        display,
        started,
        source,
        original,
        oracle,
        releases,
        folder,
        temporary,
        journal,
        probe.Prober(probers, store, journal),
        trials,
        paths,
        in_use,
    )
    return shop


def _warm(pool: Pool) -> None:
    with contextlib.suppress(MachineError):  # the first real probe says so
        pool.run(Job(script="pass"))
