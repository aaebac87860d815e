"""The passes, in the order in which they run. Adding one is a file here and a line below."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reducer.passes import (
    anonymize,
    attribute_data,
    attributes,
    bisect,
    branches,
    bypass,
    cut,
    dynamic,
    expose,
    flags,
    fold,
    functions,
    lift,
    operands,
    profiles,
    results,
    shorten,
    sizes,
    suspects,
    tidy,
    together,
    unused,
    weights,
)
from reducer.passes.context import Pass

# Run first when TensorRT cut the message short: with long names, a candidate may not show the matched text.
SHORT_NAMES = Pass("short-names", "shortening names", anonymize.shorten_names, hides="names", cosmetic=True)

# Run once: find the part of the graph that fails.
LOCATE = (
    Pass("drop-profiles", "dropping profiles", profiles.drop_profiles, cosmetic=True),
    Pass("sort", "sorting the graph", tidy.tidy, insight=5),
    Pass("suspects", "trying the suspects", suspects.around_suspects),
    Pass("inline-functions", "inlining functions", functions.inline_functions, insight=4),
    Pass("first-blocks", "trying the first of each block", suspects.first_blocks),
    Pass("bisect", "bisecting", bisect.halves),
    Pass("narrow-early", "narrowing the profile", dynamic.narrow_while_large, lessens_work=True, changes_inputs=True),
    Pass("fold-all", "folding constants", fold.fold_all_constants),
    Pass("skip-stretches", "bypassing nodes", bypass.skip_stretches),
    Pass("needed-nodes", "finding the needed nodes", bisect.needed_nodes),
)

# Run to a fixed point: fewer nodes.
STRUCTURE = (
    Pass("drop-unread", "dropping dead nodes", unused.drop_unread, insight=4),
    Pass("drop-outputs", "dropping outputs", unused.drop_outputs, insight=2),
    Pass("lift-body", "lifting bodies", lift.lift_body, insight=2),
    Pass("take-branch", "taking branches", branches.take_branch, insight=3),
    Pass("drop-results", "dropping loop and branch outputs", results.drop_results, insight=2),
    Pass("fold", "folding constants", fold.fold_constants, insight=1),
    Pass("skip-nodes", "bypassing nodes", bypass.skip_nodes, insight=1),
    Pass("cut-to-inputs", "cutting to inputs", cut.cut_to_inputs, insight=1),
    Pass("shape-of-input", "shortening shape computations", shorten.measure_new_input, insight=1),
    Pass("shape-of-ancestor", "shortening shape computations", shorten.measure_ancestor),
    Pass("rewire-nodes", "rewiring nodes", bypass.rewire_nodes),
    Pass("remove-nodes", "removing nodes", cut.remove_nodes, insight=1, last_resort=True),
    Pass("freeze-nodes", "replacing nodes by constants", fold.freeze_nodes, insight=1, last_resort=True),
    Pass("end-loop-early", "ending loop bodies early", expose.expose_in_loop),
    Pass("inline-functions", "inlining functions", functions.inline_functions, insight=4),
    Pass("edit-functions", "editing functions", functions.edit_functions, insight=1),
    Pass("sort", "sorting the graph", tidy.tidy, insight=5),
)

# Run to a fixed point together with STRUCTURE: a model that is easy to read and safe to share.
POLISH = (
    Pass("drop-flags", "dropping flags", flags.drop_flags, insight=6, cosmetic=True),
    Pass("drop-profiles", "dropping profiles", profiles.drop_profiles, insight=6, cosmetic=True),
    Pass("drop-settings", "dropping flag settings", flags.drop_settings, insight=5),
    Pass("constant-nodes", "turning constants into weights", weights.constants_to_weights, hides="remarks"),
    Pass("drop-types", "dropping declarations", unused.drop_declarations, insight=4, hides="remarks"),
    Pass("drop-remarks", "dropping metadata", anonymize.drop_remarks, insight=5, hides="remarks", cosmetic=True),
    Pass(
        "make-static",
        "making dimensions static",
        dynamic.make_static,
        insight=5,
        lessens_work=True,
        changes_inputs=True,
    ),
    Pass(
        "narrow-all",
        "narrowing the profile",
        dynamic.narrow_together,
        insight=2,
        lessens_work=True,
        changes_inputs=True,
    ),
    Pass("narrow-ranges", "narrowing ranges", dynamic.narrow_ranges, insight=4, lessens_work=True, changes_inputs=True),
    Pass("drop-operands", "dropping operands", operands.drop_operands, insight=3),
    Pass("drop-attributes", "dropping attributes", attributes.drop_attributes, insight=4),
    Pass("shrink-all", "shrinking all sizes", sizes.shrink_everything, lessens_work=True),
    Pass("shrink-equal", "shrinking equal sizes", sizes.shrink_equal_sizes, insight=3, lessens_work=True),
    Pass("shrink-multiples", "shrinking related sizes", sizes.shrink_multiples, insight=2, lessens_work=True),
    Pass("shrink-axis", "shrinking single dimensions", sizes.shrink_one_axis, insight=3, lessens_work=True),
    Pass("weight-ones", "replacing weights", weights.weights_to_ones, insight=3, hides="weights"),
    Pass("weight-patterns", "replacing weights", weights.weights_to_patterns, insight=3, hides="weights"),
    Pass(
        "attribute-ones", "replacing data in attributes", attribute_data.attributes_to_ones, insight=4, hides="weights"
    ),
    Pass(
        "attribute-patterns",
        "replacing data in attributes",
        attribute_data.attributes_to_patterns,
        insight=3,
        hides="weights",
    ),
    Pass("lower-integers", "lowering integers", weights.lower_integers, insight=4, hides="weights", lessens_work=True),
    Pass("drop-values", "replacing recorded values", profiles.drop_values, insight=3, hides="weights"),
    Pass("plain-scales", "replacing calibration scales", flags.plain_scales, insight=4, hides="weights"),
    Pass("weight-inputs", "turning weights into inputs", weights.weights_to_inputs, insight=3, changes_inputs=True),
    Pass("rename", "replacing names", anonymize.rename_everything, insight=5, hides="names", cosmetic=True),
)
# These take many builds, and neither hide anything nor shorten the command.
FINE_POLISH = ("narrow-ranges", "drop-operands", "drop-attributes", "shrink-equal", "shrink-multiples", "shrink-axis")


@dataclass(frozen=True)
class Passes:
    """The passes of one minimization. With no `polish`, it only finds the nodes at fault."""

    locate: tuple[Pass, ...] = LOCATE
    structure: tuple[Pass, ...] = STRUCTURE
    polish: tuple[Pass, ...] = POLISH
    batches: tuple[Pass, ...] = ()  # which try much of `polish` in one build
    short_names: tuple[Pass, ...] = (SHORT_NAMES,)


def passes_for(keep_names: bool = False, keep_weights: bool = False, runs_values: bool = False) -> Passes:
    """`runs_values` is for a builder that runs the model on the values in its profile."""
    opted_out = {"names": keep_names, "weights": keep_weights}
    polish = tuple(kind for kind in POLISH if not opted_out.get(kind.hides))
    polish = polish if runs_values else without(polish, "drop-values")
    return Passes(polish=polish, batches=_batches(polish), short_names=() if keep_names else (SHORT_NAMES,))


def named(passes: Iterable[Pass], *names: str) -> tuple[Pass, ...]:
    """Those of the passes that have one of these names, each of which must be known."""
    if unknown := set(names).difference(known.name for known in (*LOCATE, *STRUCTURE, *POLISH)):
        raise ValueError(f"no pass is called {unknown.pop()}")
    return tuple(kind for kind in passes if kind.name in names)


def without(passes: Sequence[Pass], *names: str) -> tuple[Pass, ...]:
    unwanted = named(passes, *names)
    return tuple(kind for kind in passes if kind not in unwanted)


def _batches(polish: tuple[Pass, ...]) -> tuple[Pass, ...]:
    harmless = [kind for kind in polish if kind.hides == "remarks"]
    simpler = named(polish, "drop-operands", "drop-attributes")
    smaller = named(polish, "shrink-all", "shrink-equal", "weight-ones")
    batches = together.together([*harmless, *simpler, *smaller], [*harmless, *smaller], harmless)
    return (*named(polish, "make-static"), Pass("polish-at-once", "polishing", batches, lessens_work=True))


LOCATING = Passes(polish=())
