"""The machine that builds, and which of its interpreters has TensorRT's Python API."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from oracles.errors import MachineError
from oracles.hosting.head_start import found_installs
from oracles.hosting.installs import Install, install_beside, our_install
from oracles.hosting.placement import Placement
from oracles.hosting.pool import Pool

OURS = "which comes with reduce"


@dataclass(frozen=True)
class Machine:
    """Where builds run. Its pools are closed with the stack."""

    placement: Placement
    stack: ExitStack
    afar: str  # how --python or --scheduler reaches it; empty without them
    pools: list[Pool] = field(default_factory=list)

    def pool(self, *modules: str, install: Install | None = None) -> Pool:
        placement = self.placement
        if install and not install.is_ours:
            placement = replace(placement, setup=replace(placement.setup, python=(install.python,), same_machine=True))
        opened = placement.open(*modules)
        self.stack.callback(opened.close)
        self.pools.append(opened)
        return opened

    def stop(self) -> None:
        """End every build on this machine at once. On a cluster, calling one off does not wait for it."""
        for pool in () if self.placement.scheduler else self.pools:
            pool.close()


@dataclass(frozen=True)
class FoundApi:
    """The best of the Python APIs asked for, in a pool that imports it. It may yet prove absent or broken."""

    pool: Pool
    is_classic: bool
    where: str


def find_api(modules: Sequence[str], machine: Machine) -> FoundApi:
    if not machine.afar:
        return _find_here(modules, machine)
    pool = machine.pool(*modules)
    return FoundApi(pool, pool.slots[0].start().module == "tensorrt", machine.afar)


def _find_here(modules: Sequence[str], machine: Machine) -> FoundApi:
    ours = our_install()

    def found(install: Install, module: str) -> FoundApi:
        return FoundApi(machine.pool(module, install=install), module == "tensorrt", f"in {install.python}")

    if "tensorrt" in modules and "tensorrt" in ours.modules:
        return found(ours, "tensorrt")
    our_rtx = machine.pool(*(module for module in modules if module == "tensorrt_rtx"))
    with ThreadPoolExecutor(1) as meanwhile, suppress(MachineError):
        looking = meanwhile.submit(found_installs)
        our_rtx.slots[0].start()  # which takes as long as looking does
    theirs = looking.result()
    not_theirs = (None, ours.modules.get("tensorrt_rtx"))
    owners = {
        "tensorrt": [install for install in theirs if "tensorrt" in install.modules],
        "tensorrt_rtx": [install for install in theirs[:1] if install.modules.get("tensorrt_rtx") not in not_theirs],
    }
    for module in modules:
        if owners[module]:
            our_rtx.close()
            return found(owners[module][0], module)
    return FoundApi(our_rtx, False, OURS)


def api_of_release(release: str, program: str, machine: Machine) -> FoundApi | None:
    """The Python API of a program's own release, if some interpreter has it."""
    module = "tensorrt_rtx" if release.startswith("1.") else "tensorrt"
    installs: list[Install | None] = [None]
    if not machine.afar:
        known = {one.python: one for one in (install_beside(program), *found_installs(), our_install()) if one}
        installs = [install for install in known.values() if module in install.modules]
    for install in installs:
        pool = machine.pool(module, install=install)
        if pool.slots[0].start().version.split(".")[:3] == release.split(".")[:3]:
            return FoundApi(pool, module == "tensorrt", f"in {install.python}" if install else machine.afar)
        pool.close()
    return None
