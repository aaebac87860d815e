"""The flow of `--fix`: search, save and confirm, and then the other ways out."""

import math
import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial

from oracles.observation import Observation
from oracles.request import builder_profiles
from oracles.shapes import profile_flags
from oracles.targets.verdict import Verdict
from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.tidy import tidied
from reducer.report.data import Report
from reducer.report.fix import Change, Fix, WayOut
from reducer.rewrites.analysis import key_of
from reducer.rewrites.rule import Guarantee
from reducer.rewrites.rules import RULES
from reducer.runner.trial import OutOfTime
from reducer.stages.fix import account, other_ways
from reducer.stages.fix.building import Building, origins_of
from reducer.stages.fix.cure import Cure, find_cure
from reducer.stages.fix.narrowing import narrowest_needed
from reducer.stages.fix.saving import FIXED, UNCHECKED, save_if_it_builds
from reducer.stages.fix.search import Search, State
from reducer.stages.fix.surroundings import analysis_of
from reducer.stages.fix.variant import Variant
from reducer.stages.load import Loaded
from reducer.stages.policy import BuildPolicy
from reducer.stages.reproduce import Failing
from reducer.stages.shortcuts import ENGINE_RAN

CONCESSION = 1  # the doubt that a rule adds if it gives something up
KEPT_FOR_CHECKING = 0.25  # of what is left of the budget
MISS_CHANCE = 0.001  # that an intermittent failure is taken for cured
MOST_REPEATS = 40
NARROWER = Guarantee.NARROWER_PROFILE.value


def find_fix(run: Loaded, failing: Failing, reduced: Report) -> Fix:
    fixer, builds_before = Fixer(run, failing, reduced), run.runner.builds
    try:
        fixer.fix_as_allowed()
        fixer.look_for_other_ways()
    except OutOfTime:
        fixer.fix = replace(fixer.fix, stopped=f"the budget of {run.clock.budget:g} s ran out")
    except KeyboardInterrupt:
        fixer.fix = replace(fixer.fix, stopped="interrupted", interrupted=True)
    run.runner.abandon()
    return replace(fixer.with_account(), builds=run.runner.builds - builds_before)


class Fixer:
    """`fix` is at every moment a true account of what has been found."""

    def __init__(self, run: Loaded, failing: Failing, reduced: Report) -> None:
        self.run, self.fix = run, Fix()
        self.whole = tidied(failing.case)
        self.judge = Building(run, failing, self.whole, _policy(failing.policy, reduced))
        self.start = Variant(self.whole.model, partial(analysis_of, self.whole, run.runner.store, run.runner.prober))
        self.suspects = _suspects(self.start, self.whole, reduced.case) if failing.target.is_root else frozenset()
        self.search = self._search(run.settings.allow)

    def fix_as_allowed(self) -> None:
        built: list[Variant] = []
        try:
            cure = find_cure(self.search, self.judge, built.append)
        except OutOfTime:  # a cure with needless rewrites is still one
            if built and (check := self.judge.equivalence(built[-1])).verdict != "differs":
                self._deliver(Cure(built[-1], check), self.judge.case(built[-1]))
            raise
        if cure:
            self._deliver(cure, self.judge.case(cure.variant))
        elif NARROWER in self.run.settings.allow and (narrowed := self._narrowed()):
            self._deliver(*narrowed)

    def look_for_other_ways(self) -> None:
        for ways in (other_ways.with_other_flags, other_ways.on_other_releases):
            for way in ways(self.judge):
                self._add(way)
        if self.fix.model:
            return
        allowed = set(self.run.settings.allow)
        withheld = [rule for rule in RULES if rule.guarantee.is_concession and rule.guarantee.value not in allowed]
        if any(
            state.variant.sites(rule) for state in (self.search.states[0], self.search.furthest) for rule in withheld
        ):
            # Only its concessions are told, so its needless sites are not worth their builds.
            cure = find_cure(
                self._search([kind.value for kind in Guarantee]), self.judge, lambda _: None, by_site=False
            )
            if cure and cure.check.verdict == "same":
                self._offer(cure, self.judge.case(cure.variant))
        if not self.fix.model and NARROWER not in allowed and (narrowed := self._narrowed()):
            self._offer(*narrowed)

    def with_account(self) -> Fix:
        tried = tuple(dict.fromkeys(map(account.tried, self.search.attempts)))
        blocker = None if self.fix.model else account.blocker(self.search.furthest, self._users_name)
        return replace(self.fix, tried=tried, blocker=blocker)

    def _search(self, allowed: Collection[str]) -> Search:
        usable = [rule for rule in RULES if not rule.guarantee.is_concession or rule.guarantee.value in allowed]
        doubts = {rule: CONCESSION if rule.guarantee.is_concession else 0 for rule in usable}
        return Search(self.judge, doubts, State(self.start, self.judge.first, suspects=self.suspects))

    def _narrowed(self) -> tuple[Cure, Case] | None:
        """The user's model, or else the one that got furthest, under a narrower profile."""
        for variant in dict.fromkeys([self.start, self.search.furthest.variant]):
            case = self.judge.case(variant)
            self.run.show("trying a narrower profile", case)
            if self.run.runner.traits.reads_profile and (profiles := narrowest_needed(case, self.judge.outcome_of)):
                check = self.judge.equivalence(variant)
                if check.verdict != "differs":
                    return Cure(variant, check), replace(case, profiles=profiles)
        return None

    def _changes(self, cure: Cure, case: Case) -> tuple[Change, ...]:
        changes = account.changes(cure.variant, self._users_name)
        if case.profiles == self.whole.profiles:
            return changes
        return (*changes, Change(NARROWER, "narrows the profile", NARROWER, (), (), 0))

    def _deliver(self, cure: Cure, case: Case) -> None:
        self.run.show("confirming the fix", case)
        checked = cure.check.verdict == "same"
        name, judge = FIXED if checked else UNCHECKED, self.judge

        def passed(seen: Observation) -> bool:
            return judge.judged(seen, case)[0] is Verdict.BUILDS

        seen = save_if_it_builds(self.run, case, name, judge.limit(case), judge.policy.build_only, passed)
        if not passed(seen):
            failure = judge.judged(seen, case)[1]
            self.fix = replace(self.fix, stopped=f"a model built once, but not in a fresh process: {failure}")
            return
        opset, own_code = walk.opset(case.model), self.run.runner.traits.opaque or self.run.runner.traits.in_process
        self.fix = replace(
            self.fix,
            status="fixed" if checked else "unchecked",
            model=name,
            changes=self._changes(cure, case),
            check=cure.check,
            profile=() if case.profiles == self.whole.profiles else _shape_flags(case),
            opset=opset if opset > walk.opset(self.whole.model) else None,
            engine_ran=bool(ENGINE_RAN.search(seen.output)) or (None if own_code else False),
        )

    def _offer(self, cure: Cure, case: Case) -> None:
        """A cure that needs a concession is only named."""
        changes = self._changes(cure, case)
        given_up = [change for change in changes if Guarantee(change.guarantee).is_concession]
        kinds = tuple(dict.fromkeys(change.guarantee for change in given_up))
        if set(kinds) <= set(self.run.settings.allow):
            self._deliver(cure, case)
            return
        how = f"with `--allow {','.join(kinds)}`, which {' and '.join(change.does for change in given_up)}"
        if case.profiles != self.whole.profiles:
            how += f" to `{' '.join(_shape_flags(case))}`"
        self._add(WayOut("concession", how, kinds))

    def _add(self, way: WayOut) -> None:
        self.fix = replace(self.fix, other_ways=(*self.fix.other_ways, way))

    def _users_name(self, key: str) -> str:
        node = self.whole.index.maker.get(key)
        return str((node and self.whole.provenance.origin(node)) or key)


def _shape_flags(case: Case) -> tuple[str, ...]:
    return tuple(profile_flags(builder_profiles(case.profiles, case.inputs, case.shape_inputs)))


def _policy(policy: BuildPolicy, reduced: Report) -> BuildPolicy:
    if policy.deadline is not None:
        policy = replace(
            policy, deadline=policy.deadline - KEPT_FOR_CHECKING * max(0, policy.deadline - time.monotonic())
        )
    if reduced.rate:
        failures, builds = reduced.rate
        needed = math.ceil(math.log(MISS_CHANCE) / math.log(1 - max(failures - 2, 1) / builds))
        policy = replace(policy, repeats=max(policy.repeats, min(MOST_REPEATS, needed)))
    return policy


def _suspects(start: Variant, whole: Case, repro: Case) -> frozenset[str]:
    """The repro's nodes in the whole model. For one from a function, each copy of its operator that was inlined."""
    guilty = origins_of(repro)
    own = {key_of(node): (node.op_type, whole.provenance.origin(node)) for node in whole.index.nodes}
    in_functions = {origin.op_type for origin in guilty.difference(origin for _, origin in own.values())}
    found = set()
    for key, node in start.analysis.nodes.items():
        operator, origin = own.get(start.analysis.caller(key), ("", None))
        if origin in guilty or (operator != node.op_type and node.op_type in in_functions):
            found.add(key)
    return frozenset(found)
