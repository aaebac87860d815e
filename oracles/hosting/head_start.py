"""What nearly every run waits for first. The command begins it while it still imports, and the run takes it over."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from oracles.hosting.installs import Install, users_installs
from oracles.hosting.job import HostSetup
from oracles.hosting.link import Link

# Users' models are confidential, and onnxruntime reads this when it is imported.
ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
OUR_RTX = HostSetup(modules=("tensorrt_rtx",), env=ENVIRONMENT)
# Much of its time goes on touching new pages. A builder gets no huge ones, as that could change a crash.
REFERENCE = HostSetup(modules=("onnxruntime",), env={**ENVIRONMENT, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"})

_links: list[Link] = []
_looking: list[Future[list[Install]]] = []


@contextmanager
def head_start() -> Iterator[None]:
    with ThreadPoolExecutor(1) as meanwhile:
        _links.extend(map(Link, (OUR_RTX, REFERENCE)))
        for link in _links:
            link.start_in_background()
        _looking.append(meanwhile.submit(users_installs))
        try:
            yield
        finally:
            _looking.clear()
            close_unused()


def link_for(setup: HostSetup) -> Link:
    """One that has a head start, or a new one."""
    for link in _links:
        if replace(link.setup, memory=setup.memory, wanted=setup.wanted) == setup:  # these two go with each job
            _links.remove(link)
            link.setup = setup
            return link
    return Link(setup)


def found_installs() -> list[Install]:
    """The user's, without looking again if the head start has."""
    return _looking[0].result() if _looking else users_installs()


def close_unused() -> None:
    while _links:
        _links.pop().close()
