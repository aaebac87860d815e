"""A command whose candidates the Python API builds. A command starts anew for each; the API's builder can live on."""

import threading
from collections.abc import Callable
from dataclasses import replace

from oracles.backends.backend import Backend
from oracles.backends.comparing.backend import Comparing
from oracles.backends.tensorrt.backend import TensorRTBackend
from oracles.errors import UsageError
from oracles.flags import Flag
from oracles.observation import Observation
from oracles.request import Request

# A command's flags as those of trtexec that change a build. None if they cannot all be said so.
Translate = Callable[[tuple[Flag, ...]], tuple[Flag, ...] | None]


class ThroughApi(Comparing):
    """What must be fresh, and what the API cannot honour, is left to the command."""

    def __init__(self, command: Backend, api: TensorRTBackend, translate: Translate) -> None:
        super().__init__(command)
        self.traits = replace(command.traits, searches_by_api=True)
        self.api, self._comparing_api, self._translate = api, Comparing(api), translate

    def observe(self, request: Request, cancel: threading.Event, fresh: bool = False) -> Observation:
        if not fresh and (translated := self.translated(request)):
            return replace(self._comparing_api.observe(translated, cancel), reused=True)
        if not fresh:  # its landmarks were chosen for the API
            request = replace(request, shortcuts=replace(request.shortcuts, stop_at=()))
        return super().observe(request, cancel, fresh)

    def translated(self, request: Request) -> Request | None:
        flags, sample = self._translate(request.flags), request.sample
        if flags is None:
            return None
        if sample and sample.cure is not None:
            if (cure := self._translate(sample.cure)) is None:
                return None
            sample = replace(sample, cure=cure)
        request = replace(request, flags=flags, sample=sample)
        try:
            self.api.job(request)
        except UsageError:  # this release's API has no such setting
            return None
        return request
