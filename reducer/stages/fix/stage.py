"""The flow of `--fix`: search, save and confirm; else split the model; and then the other ways out."""

from collections.abc import Collection
from dataclasses import replace

from oracles.errors import MachineError
from oracles.sample import Sample
from reducer.clock import Clock
from reducer.graph.case import Case
from reducer.graph.layer_norms import spelled_layer_norms
from reducer.graph.samples import expecting
from reducer.graph.start import UserModel
from reducer.graph.tidy import tidied
from reducer.graph.walk import key_of
from reducer.output.folder import Folder
from reducer.report.data import Report
from reducer.report.fix import Fix, WayOut
from reducer.rewrites.analysis import Surroundings
from reducer.rewrites.contract import Guarantee
from reducer.rewrites.rules import RULES, layer_norm
from reducer.rewrites.rules.precision import KEEP_FP32
from reducer.runner.runner import Runner
from reducer.runner.trial import OutOfTime
from reducer.settings import CONCESSIONS
from reducer.stages.failing import Failing
from reducer.stages.fix import account, other_ways
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure, Finder, if_same
from reducer.stages.fix.delivery import changes_of, deliver, shape_flags
from reducer.stages.fix.functions import without_functions
from reducer.stages.fix.moves import LAST_RESORT
from reducer.stages.fix.narrowing import narrowest_needed
from reducer.stages.fix.parser import Parser
from reducer.stages.fix.rule_log import RuleLog
from reducer.stages.fix.search import Search, State
from reducer.stages.fix.split.fallback import Fallback
from reducer.stages.fix.variant import Variant
from reducer.stages.policy import BuildPolicy
from reducer.stages.watcher import Watcher

SPLIT = "split"  # among what is allowed
CONCESSION = 1  # the penalty of a rule that gives something up
KEPT_FOR_CHECKING = 0.25  # of what is left of the budget
FOR_REWRITES = 0.6  # of the time for searching, after which a split has its turn
NARROWER = Guarantee.NARROWER_PROFILE.value
MEND_THE_PROFILE = "each part would inherit the mistake in your profile; mend that, and run this again"


class Fixer:
    """`fix` is at every moment a true account of what has been found."""

    def __init__(
        self,
        failing: Failing,
        reduced: Report,
        model: UserModel,
        allowed: Collection[str],
        folder: Folder,
        runner: Runner,
        watcher: Watcher,
    ) -> None:
        self.allowed, self.folder, self.runner, self.watcher = allowed, folder, runner, watcher
        self.fix, self.compared, self.releases = Fix(), reduced.compared, reduced.explanation.releases
        self.whole = tidied(replace(failing.case, flags=model.case.flags) if failing.forced else failing.case)
        if self.whole.sample:
            self.whole = expecting(self.whole, runner.reference)
        whole_failing = replace(failing, case=self.whole, policy=_policy(failing.policy, reduced))
        self.judge = Building(whole_failing, failing.feeds or model.feeds, runner, watcher)
        self.is_profiles_fault = reduced.explanation.blame.on == "profile"
        self.needs_io = reduced.keeps_io and runner.traits.opaque
        surroundings = Surroundings(runner.store, runner.reference, runner.traits, model.ranged, watcher.note)
        parser = Parser.of(runner.traits, self.judge.misreadings, RULES)
        self.start = Variant(without_functions(self.whole, watcher), surroundings, RuleLog(watcher), parser=parser)
        self.suspects = _suspects(self.start.case, reduced.case) if failing.target.is_root else frozenset()
        if self.compared and self.compared.in_layer_norm:
            norms = spelled_layer_norms(self.start.case.index)
            self.suspects |= {key for key, norm in norms.items() if key_of(norm.square) in self.suspects}
        self.search = self._search(allowed, self.judge)
        self.ways: list[WayOut] = []
        self.wrong_on: Sample | None = None  # the values on which the engine of a rewritten model was wrong
        self.fallback: Fallback | None = None

    def run(self, clock: Clock) -> Fix:
        builds_before = self.runner.builds
        try:
            cure = self._fix_or_split(clock)
            self._look_for_other_ways(cure)
            if not self.fix.model:
                self._look_for_a_concession()
            if self.fallback and not self.fix.model:
                self.fallback.list_blockers()
        except OutOfTime:
            self.fix = replace(self.fix, stopped=clock.ran_out)
        except KeyboardInterrupt:
            self.fix = replace(self.fix, stopped="interrupted", interrupted=True)
        except MachineError as error:
            if not self.fix.found:
                raise
            self.fix = replace(self.fix, stopped=str(error))
        self.runner.abandon()
        return replace(self._with_account(), builds=self.runner.builds - builds_before)

    def _fix_or_split(self, clock: Clock) -> Cure | None:
        """With a budget, a search that has built nothing stops in time for a split, and then has what that leaves."""
        cure, hasty = None, self.judge.within(FOR_REWRITES)
        try:
            cure = self._fix_as_allowed(hasty)
        except OutOfTime:
            if not any(attempt.outcome.cured and not attempt.differs for attempt in self.search.attempts):
                cure = self._split_if_needed(None, clock)
            elif self.judge.policy.is_out_of_time:  # and what it had has been offered
                raise
            cure = cure or self._fix_as_allowed(self.judge)  # the journal answers all that it had done
        return cure if self.fallback else self._split_if_needed(cure, clock) or cure

    def _split_if_needed(self, cure: Cure | None, clock: Clock) -> Cure | None:
        """Returns a cure, if the search for a split comes upon one."""
        fix = self.fix
        gives_up = any(Guarantee(change.guarantee).is_concession for change in fix.changes)
        steps = cure.variant.steps if cure and fix.cost and fix.cost.is_slow_as_engine else ()
        too_slow = {step.rule for step in steps if step.rule.cost}
        if fix.found and fix.cost and not gives_up and not fix.cost.drawbacks and not too_slow:
            return None
        if self.is_profiles_fault:
            self.fix = replace(fix, no_split=MEND_THE_PROFILE)
            return None
        # Beside a fix, a split is of use only if it gives nothing up.
        allowed = () if fix.found else self.allowed
        self.fallback = Fallback(self.search, self.judge, cure, allowed, too_slow, self.needs_io, self.folder)
        if found := self.fallback.split(clock, self.wrong_on):
            self._offer(found, found.variant.to_build)
        return found

    def _fix_as_allowed(self, searching: Building) -> Cure | None:
        """`searching` may have less time. What it finds is undone and checked with all that there is."""
        self.search, judge = self._search(self.allowed, searching), self.judge
        finder = Finder(self.search, judge, self.allowed)
        try:
            cure = finder.find()
        except OutOfTime:  # a costly cure, or one with needless rewrites, is still one
            is_last = searching is judge or judge.policy.is_out_of_time
            if is_last and (cure := finder.best or (if_same(finder.built, judge) if finder.built else None)):
                self._offer(cure, cure.variant.to_build)
            raise
        if cure:
            self._offer(cure, cure.variant.to_build)
        if not self.fix.model and NARROWER in self.allowed and (narrowed := self._narrowed()):
            self._offer(*narrowed)
        return cure

    def _look_for_other_ways(self, cure: Cure | None) -> None:
        """For a wrong result, the reduction has tried the other flags already."""
        if not self.compared:
            self.ways += other_ways.with_other_flags(self.judge)
            self.ways += [WayOut("release", f"on {one.builder}") for one in self.releases if one.builds_original]
        elif cure:
            self.ways += other_ways.with_layer_flags(self.judge, cure.variant)

    def _look_for_a_concession(self) -> None:
        withheld = [rule for rule in RULES if rule.guarantee.is_concession and rule.guarantee.value not in self.allowed]
        variants = (self.start, self.search.furthest.variant)
        is_offered = any(way.allow for way in self.ways)
        if not is_offered and any(variant.sites(rule) for variant in variants for rule in withheld):
            # Only its concessions are told, so its needless sites are not worth their builds.
            cure = Finder(self._search(CONCESSIONS, self.judge), self.judge, CONCESSIONS, by_site=False).find()
            if cure and cure.is_checked:
                self._offer(cure, cure.variant.to_build)
        if not self.fix.model and NARROWER not in self.allowed and (narrowed := self._narrowed()):
            self._offer(*narrowed)

    def _with_account(self) -> Fix:
        blocker, log = account.blocker(self.search.furthest), self.start.log
        fix = self.fallback.told(self.fix, SPLIT in self.allowed) if self.fallback else self.fix
        if not fix.model and not fix.blockers:
            fix = replace(fix, blockers=(blocker,))
        at_fault = {
            *map(self.start.users_name, self.suspects),
            *(x for one in (blocker, *fix.blockers) for x in one.nodes),
        }
        switch = [WayOut("flag", self.compared.cure)] if self.compared and self.compared.cure else []
        return replace(
            fix,
            of_wrong_result=self.compared is not None,
            blocker=None if self.fix.model else blocker,
            tried=tuple(dict.fromkeys(map(account.tried, self.search.attempts))),
            declined=account.declines(log, at_fault),
            faults=tuple(log.faults.values()),
            other_ways=(*self.ways, *switch),
        )

    def _search(self, allowed: Collection[str], judge: Building) -> Search:
        penalties = {}
        if self.compared:  # a failure to build is cured with the flags that the user gave
            penalties[layer_norm.as_operator] = 0
            penalties[KEEP_FP32] = 0 if self.compared.by_precision else LAST_RESORT + 1
        for rule in RULES:
            # What a builder of unknown release misreads can only be found by trying.
            is_searched = rule not in (KEEP_FP32, layer_norm.as_operator) and not (
                rule.respells and self.runner.traits.release
            )
            if is_searched and (not rule.guarantee.is_concession or rule.guarantee.value in allowed):
                penalties[rule] = CONCESSION if rule.guarantee.is_concession else 0
        first = self.judge.first
        assert first.failure
        return Search(judge, penalties, State(self.start, first.failure, first.comparison, suspects=self.suspects))

    def _narrowed(self) -> tuple[Cure, Case] | None:
        """The user's model, or else the one that got furthest, under a narrower profile."""
        if not self.runner.traits.reads_profile:
            return None
        for variant in dict.fromkeys([self.start, self.search.furthest.variant]):
            self.watcher.working("trying a narrower profile", variant.to_build)
            profiles = narrowest_needed(variant.to_build, self.judge.outcome_of)
            if profiles and (cure := if_same(variant, self.judge)):
                case = replace(variant.to_build, profiles=profiles)
                return replace(cure, cost=self.judge.cost_of(case)), case
        return None

    def _offer(self, cure: Cure, case: Case) -> None:
        """A cure that needs a concession that is not allowed is only named."""
        given_up = [change for change in changes_of(cure, case) if Guarantee(change.guarantee).is_concession]
        kinds = tuple(dict.fromkeys([*(change.guarantee for change in given_up), *cure.concessions]))
        if set(kinds) <= set(self.allowed):
            self.fix = self.fix if self.fix.found else Fix()  # the file of one that is unchecked is replaced
            fix, self.wrong_on = deliver(cure, case, self.judge, self.folder)
            self.fix = self.fix if self.fix.found and not fix.found else fix
            return
        cost = replace(cure.cost, unquantized=()) if given_up else cure.cost
        effects = [*cost.drawbacks, *(change.does for change in given_up)]
        how = f"with `--allow {','.join(kinds)}`, which {' and '.join(effects)}"
        if case.profiles != self.whole.profiles:
            how += f" to `{' '.join(shape_flags(case))}`"
        self.ways.append(WayOut("concession", how, kinds))


def _policy(policy: BuildPolicy, reduced: Report) -> BuildPolicy:
    policy = policy.within(1 - KEPT_FOR_CHECKING)
    return policy.for_rate(*reduced.rate) if reduced.rate else policy


def _suspects(whole: Case, repro: Case) -> frozenset[str]:
    """The keys of the repro's nodes in the whole model. One from a function stands for each of its copies."""
    guilty = set(repro.provenance.origins(repro.model))
    return frozenset(key for key, node in whole.index.by_key.items() if whole.provenance.origin(node) in guilty)
