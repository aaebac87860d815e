"""A command whose candidates the Python API builds. A command starts anew for each; the API's builder can live on."""

import threading
from dataclasses import replace

from oracles.backends.command import CommandBackend
from oracles.backends.comparing.backend import Comparing
from oracles.backends.comparing.subject import Produced
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.engine_file import EnginePort
from oracles.errors import UsageError
from oracles.observation import Observation
from oracles.request import Request
from oracles.sample import Sample


class ThroughApi(Comparing):
    """What must be fresh, and what the API cannot honour, is left to the command."""

    def __init__(self, command: CommandBackend, api: TensorRTBackend) -> None:
        super().__init__(command)
        self.traits = replace(command.traits, searches_by_api=True, tells_shapes=True)
        self.command, self.api, self._comparing_api = command, api, Comparing(api)

    def observe(self, request: Request, cancel: threading.Event, fresh: bool = False) -> Observation:
        if not fresh and (translated := self.translated(request)):
            return replace(self._comparing_api.observe(translated, cancel), reused=True)
        if not fresh:  # its landmarks were chosen for the API
            request = replace(request, shortcuts=replace(request.shortcuts, stop_at=()))
        return super().observe(request, cancel, fresh)

    def produce(self, request: Request, sample: Sample, cancel: threading.Event, fresh: bool = False) -> Produced:
        if (request.engine or not fresh) and (translated := self.translated(replace(request, sample=sample))):
            produced = self._comparing_api.produce(translated, sample, cancel)
            return produced._replace(seen=replace(produced.seen, reused=True))
        return super().produce(request, sample, cancel, fresh)

    def engine_ports(self, request: Request) -> tuple[EnginePort, ...]:
        translated = self.translated(request)
        return self._comparing_api.engine_ports(translated) if translated else super().engine_ports(request)

    def translated(self, request: Request) -> Request | None:
        flags = self.command.api_flags(request.flags, comparing=request.sample is not None)
        if flags is None:
            return None
        request = replace(request, flags=flags)
        try:
            self.api.job(request)
        except UsageError:  # this release's API has no such setting
            return None
        return request
