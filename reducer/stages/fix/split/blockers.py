"""Every failure that a model still has: those that the search for a split met, and any in nodes that it left out."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from oracles.logs.signature import Signature
from reducer.graph.cut import with_computations
from reducer.graph.draft import Unrepairable
from reducer.report.fix import Blocker
from reducer.stages.culprits import region_of
from reducer.stages.failing import further_failure
from reducer.stages.fix.account import blocker_at
from reducer.stages.fix.split.search import SplitSearch
from reducer.stages.inventory import TITLE, take_inventory
from reducer.stages.shrink import locate


class Blockers:
    """`listed` is at every moment all that has been found, and `doubt` why there may be more."""

    def __init__(self, search: SplitSearch) -> None:
        self.search, self.runner, self.arrangement = search, search.runner, search.most_rewritten or search.now
        self.variant = self.arrangement.variant
        self.unplanned: set[str] = set()  # the keys of the nodes at fault that the search did not meet
        self._keys: dict[str, tuple[Signature, set[str]]] = {}  # by the failure's id
        self.doubt = "the search was stopped"
        for obstacle in search.obstacles:
            if not obstacle.is_of_a_cut:
                self._add(obstacle.failure, obstacle.keys)

    @property
    def listed(self) -> tuple[Blocker, ...]:
        variant = self.variant
        found = (blocker_at(variant, failure, keys, variant.users_operator) for failure, keys in self._keys.values())
        return tuple(blocker for blocker in found if blocker.nodes)

    @property
    def keys(self) -> set[str]:
        return {key for _, keys in self._keys.values() for key in keys if key in self.variant.case.index.by_key}

    def look_further(self, in_engines: bool, keep_io: bool) -> None:
        """If the plan's parts are `in_engines` that build, only the nodes outside are left to look at."""
        now, builder = self.arrangement, self.search.builder
        whole = builder.whole(self.variant, self.variant.case.sample)
        known = {whole.index.position.get(key) for one in self.search.obstacles for key in one.culprits}
        rest = set(now.plan.outside if in_engines else whole.index.operations) - known
        if not rest:
            self.doubt = ""
            return
        self.doubt = "the nodes after those at fault make no valid model"
        with suppress(Unrepairable):
            case = region_of(whole, with_computations(whole, rest) - known, keep_io, self.runner)
            policy, watcher = replace(builder.policy, keep_io=keep_io), builder.watcher.during(TITLE)
            watcher.working("building the other nodes", case)
            seen = self.runner.observe(policy.whole_trial(case, self.runner))
            assert seen is not None
            if builder.failure_in(seen, case) is None:
                self.doubt = ""
            elif failing := further_failure(case, seen, policy, self.runner):
                repro = locate(failing, self.runner, watcher)
                found, _ = take_inventory(failing, repro, self.runner, watcher, lambda node: node.output, whole)
                for entry in found.failures:
                    self._add(entry.signature, entry.nodes)
                    self.unplanned.update(entry.nodes)
                self.doubt = "" if found.rest_builds else found.rest
                if found.interrupted:
                    raise KeyboardInterrupt

    def _add(self, failure: Signature, keys: Collection[str]) -> None:
        self._keys.setdefault(failure.id, (failure, set()))[1].update(keys)
