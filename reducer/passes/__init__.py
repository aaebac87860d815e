"""The passes, in the order in which they run. Adding one is a file here and a line below."""

from dataclasses import dataclass

from reducer.passes import (
    anonymize,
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
    results,
    shorten,
    sizes,
    suspects,
    tidy,
    unused,
    weights,
)
from reducer.passes.edits import Pass


@dataclass(frozen=True)
class Entry:
    step: str  # what the progress display calls it
    edits: Pass
    insight: int = 0  # how much it tells a reader that this kind of edit cures the failure
    hides: str = ""  # "names", "weights" or "remarks": what it keeps out of the report
    cosmetic: bool = False  # it cannot change what the model computes, so the result need not be run
    lessens_work: bool = False  # it can turn a hang into a build that is merely slow


# Run first when TensorRT cut the message short: with long names, a candidate may not show the matched text.
SHORT_NAMES = Entry("shortening names", anonymize.shorten_names, hides="names", cosmetic=True)

# Run once: find the part of the graph that fails.
LOCATE = (
    Entry("sorting the graph", tidy.tidy, insight=5),
    Entry("trying the suspects", suspects.around_suspects),
    Entry("inlining functions", functions.inline_functions, insight=4),
    Entry("bisecting", bisect.halves),
    Entry("narrowing the profile", dynamic.narrow_while_large, lessens_work=True),
    Entry("finding the needed nodes", bisect.needed_nodes),
)

# Run to a fixed point: fewer nodes.
STRUCTURE = (
    Entry("dropping dead nodes", unused.drop_unread, insight=4),
    Entry("dropping outputs", unused.drop_outputs, insight=2),
    Entry("lifting bodies", lift.lift_body, insight=2),
    Entry("taking branches", branches.take_branch, insight=3),
    Entry("dropping loop and branch outputs", results.drop_results, insight=2),
    Entry("folding constants", fold.fold_constants, insight=1),
    Entry("bypassing nodes", bypass.skip_nodes, insight=1),
    Entry("cutting to inputs", cut.cut_to_inputs, insight=1),
    Entry("shortening shape computations", shorten.measure_new_input, insight=1),
    Entry("shortening shape computations", shorten.measure_ancestor),
    Entry("removing nodes", cut.remove_nodes, insight=1),
    Entry("rewiring nodes", bypass.rewire_nodes),
    Entry("replacing nodes by constants", fold.freeze_nodes, insight=1),
    Entry("ending loop bodies early", expose.expose_in_loop),
    Entry("inlining functions", functions.inline_functions, insight=4),
    Entry("editing functions", functions.edit_functions, insight=1),
    Entry("sorting the graph", tidy.tidy, insight=5),
)

# Run to a fixed point together with STRUCTURE: a model that is easy to read and safe to share.
POLISH = (
    Entry("dropping flags", flags.drop_flags, insight=6, cosmetic=True),
    Entry("dropping flag settings", flags.drop_settings, insight=5),
    Entry("turning constants into weights", weights.constants_to_weights, hides="remarks"),
    Entry("dropping declarations", unused.drop_declarations, insight=4, hides="remarks"),
    Entry("dropping metadata", anonymize.drop_remarks, insight=5, hides="remarks", cosmetic=True),
    Entry("making dimensions static", dynamic.make_static, insight=5, lessens_work=True),
    Entry("narrowing the profile", dynamic.narrow_together, insight=2, lessens_work=True),
    Entry("narrowing ranges", dynamic.narrow_ranges, insight=4, lessens_work=True),
    Entry("dropping operands", operands.drop_operands, insight=3),
    Entry("dropping attributes", attributes.drop_attributes, insight=4),
    Entry("shrinking all sizes", sizes.shrink_everything, lessens_work=True),
    Entry("shrinking equal sizes", sizes.shrink_equal_sizes, insight=3, lessens_work=True),
    Entry("shrinking related sizes", sizes.shrink_multiples, insight=2, lessens_work=True),
    Entry("shrinking single dimensions", sizes.shrink_one_axis, insight=3, lessens_work=True),
    Entry("replacing weights", weights.weights_to_ones, insight=3, hides="weights"),
    Entry("replacing weights", weights.weights_to_patterns, insight=3, hides="weights"),
    Entry("lowering integers", weights.lower_integers, insight=4, hides="weights", lessens_work=True),
    Entry("replacing calibration scales", flags.plain_scales, insight=4, hides="weights"),
    Entry("turning weights into inputs", weights.weights_to_inputs, insight=3),
    Entry("replacing names", anonymize.rename_everything, insight=5, hides="names", cosmetic=True),
)
