"""What `--fix` hands back where no rewrite will do: the model in parts, how far rewrites got, and what still blocks."""

from collections.abc import Collection
from dataclasses import replace

from oracles.sample import Sample
from reducer.clock import Clock
from reducer.faults import containing_faults, fault_in_words
from reducer.output.folder import Folder
from reducer.report.fix import Fix, Split
from reducer.rewrites.contract import CaseRewrite, Rule
from reducer.runner.trial import OutOfTime
from reducer.stages.fix import account
from reducer.stages.fix.building import Building
from reducer.stages.fix.cure import Cure, if_same
from reducer.stages.fix.delivery import keep_partial
from reducer.stages.fix.search import Search
from reducer.stages.fix.split.account import provider_option
from reducer.stages.fix.split.blockers import Blockers
from reducer.stages.fix.split.building import PartBuilder
from reducer.stages.fix.split.delivery import Delivered, deliver_split
from reducer.stages.fix.split.no_split import NoSplit
from reducer.stages.fix.split.rewriting import Rewriter
from reducer.stages.fix.split.search import SplitSearch
from reducer.stages.fix.variant import Variant
from reducer.stages.reuse import Disagreement

NEEDS_IO = (
    "your program needs the model's own inputs and outputs, and a part has others; "
    "to split it, build with the Python API or trtexec"
)


class Fallback:
    """`told` gives at every moment a true account of what has been found."""

    def __init__(
        self,
        earlier: Search,
        judge: Building,
        cure: Cure | None,
        allowed: Collection[str],
        avoided: Collection[Rule],
        needs_io: bool,
        folder: Folder,
    ) -> None:
        """`earlier` is the search for a fix, which ended with `cure`. The `avoided` rules made its engine slow."""
        self.earlier, self.judge, self.cure = earlier, judge, cure
        self.avoided, self.needs_io, self.folder = avoided, needs_io, folder
        rules = [rule for rule in earlier.rules if rule not in avoided]
        self.rewriter = Rewriter(judge, rules, allowed, earlier.attempts)
        self._search: SplitSearch | None = None
        self._blockers: Blockers | None = None
        self._delivered: Delivered | None = None
        self._why_none = "the run was interrupted"

    def split(self, clock: Clock, wrong_on: Sample | None) -> Cure | None:
        """Returns a cure, in place of a split, if rules got past every failure after all.

        `wrong_on` are values on which the earlier cure's engine was wrong, so that each part is run on them.
        """
        with containing_faults(self._note_fault, passing=(OutOfTime, Disagreement)):
            try:
                return self._cure_or_split(wrong_on)
            except NoSplit as why:
                self._why_none = str(why)
            except OutOfTime:
                self._why_none = clock.ran_out
                raise
            finally:
                self.judge.runner.abandon()
        return None

    def _cure_or_split(self, wrong_on: Sample | None) -> Cure | None:
        start = self._furthest_that_is_cheap()
        self._search = search = SplitSearch(start, PartBuilder(self.judge), self.rewriter, wrong_on)
        if self.needs_io:
            raise NoSplit(NEEDS_IO)
        if start is start.root:
            search.begin_with(self.judge.failing, self.earlier.first_suspects)
        check, variant = search.find(), search.now.variant
        is_one_model = variant is not start and not search.now.remedies
        if is_one_model and (cure := if_same(variant, self.judge)) and self.judge.outcome(variant).cured:
            self._why_none = ""
            return cure
        self._delivered = deliver_split(search, check, self.folder)
        return None

    def _note_fault(self, error: Exception) -> None:
        """It must not cost the user a fix that was found, nor the account of the search."""
        self._search, self._why_none = None, fault_in_words("splitting", error)
        self.judge.watcher.own_fault("splitting", error)

    def list_blockers(self) -> None:
        if self._search is None:
            return
        self._blockers = Blockers(self._search)
        try:
            self._blockers.look_further(in_engines=self._delivered is not None, keep_io=self.needs_io)
        except NoSplit as why:
            self._blockers.doubt = str(why)

    def told(self, fix: Fix, is_allowed: bool) -> Fix:
        """Saves the partial model, if there is to be one."""
        split = self._split()
        fix = replace(fix, split=split, no_split="" if split else self._why_none)
        if not fix.found and is_allowed and split and split.is_checked:
            fix = replace(fix, status="split")
        if fix.model or self._search is None:
            return fix
        blockers = self._blockers or Blockers(self._search)
        variant = blockers.variant
        for rule in self.earlier.rules:  # so that each has said why it leaves these nodes alone
            variant.sites(rule, blockers.keys)
        fix = replace(fix, blockers=blockers.listed, more_blockers=blockers.doubt)
        if not variant.steps:
            return fix
        partial = keep_partial(variant.to_build, self.folder, self.judge.runner)
        return replace(fix, partial=partial, partial_changes=account.changes(variant))

    def _split(self) -> Split | None:
        """The provider would be given the other nodes outside too, so each of those must be known to build, or not."""
        if self._delivered is None or self._search is None:
            return None
        found, blockers = self._search.now, self._blockers
        at_fault = found.demands.outside.union(blockers.unplanned if blockers else ())
        is_known = len(found.plan.outside) == len(found.demands.outside) or (blockers and not blockers.doubt)
        if not is_known or self._search.most_rewritten:
            return self._delivered.split
        return replace(
            self._delivered.split, provider_option=provider_option(found, at_fault, self._delivered.option_prefix)
        )

    def _furthest_that_is_cheap(self) -> Variant:
        """Not past a rewrite in whose nodes the next failure is."""
        furthest = self.earlier.furthest
        last, at_fault = (self.cure.variant, frozenset()) if self.cure else (furthest.variant, furthest.suspects)
        for _, _, variant in reversed(last.history):
            rules = (step.rule for step in variant.steps)
            is_plain = not any(isinstance(rule.rewrite, CaseRewrite) or rule in self.avoided for rule in rules)
            if is_plain and not any(map(variant.is_new, at_fault)) and self.rewriter.is_cheap(variant):
                return variant
        respelled = last.root.respelled()
        return respelled if respelled.steps and self.rewriter.is_cheap(respelled) else last.root
