"""The passes, in the order in which they run. Adding one is a file here and a line below."""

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
SHORT_NAMES = Pass("shortening names", anonymize.shorten_names, hides="names", cosmetic=True)

# Run once: find the part of the graph that fails.
LOCATE = (
    Pass("dropping profiles", profiles.drop_profiles, cosmetic=True),
    Pass("sorting the graph", tidy.tidy, insight=5),
    Pass("trying the suspects", suspects.around_suspects),
    Pass("inlining functions", functions.inline_functions, insight=4),
    Pass("trying the first of each block", suspects.first_blocks),
    Pass("bisecting", bisect.halves),
    Pass("narrowing the profile", dynamic.narrow_while_large, lessens_work=True, changes_inputs=True),
    Pass("folding constants", fold.fold_all_constants),
    Pass("bypassing nodes", bypass.skip_stretches),
    Pass("finding the needed nodes", bisect.needed_nodes),
)

# Run to a fixed point: fewer nodes.
STRUCTURE = (
    Pass("dropping dead nodes", unused.drop_unread, insight=4),
    Pass("dropping outputs", unused.drop_outputs, insight=2),
    Pass("lifting bodies", lift.lift_body, insight=2),
    Pass("taking branches", branches.take_branch, insight=3),
    Pass("dropping loop and branch outputs", results.drop_results, insight=2),
    Pass("folding constants", fold.fold_constants, insight=1),
    Pass("bypassing nodes", bypass.skip_nodes, insight=1),
    Pass("cutting to inputs", cut.cut_to_inputs, insight=1),
    Pass("shortening shape computations", shorten.measure_new_input, insight=1),
    Pass("shortening shape computations", shorten.measure_ancestor),
    Pass("rewiring nodes", bypass.rewire_nodes),
    Pass("removing nodes", cut.remove_nodes, insight=1, last_resort=True),
    Pass("replacing nodes by constants", fold.freeze_nodes, insight=1, last_resort=True),
    Pass("ending loop bodies early", expose.expose_in_loop),
    Pass("inlining functions", functions.inline_functions, insight=4),
    Pass("editing functions", functions.edit_functions, insight=1),
    Pass("sorting the graph", tidy.tidy, insight=5),
)

# Run to a fixed point together with STRUCTURE: a model that is easy to read and safe to share.
POLISH = (
    Pass("dropping flags", flags.drop_flags, insight=6, cosmetic=True),
    Pass("dropping profiles", profiles.drop_profiles, insight=6, cosmetic=True),
    Pass("dropping flag settings", flags.drop_settings, insight=5),
    Pass("turning constants into weights", weights.constants_to_weights, hides="remarks"),
    Pass("dropping declarations", unused.drop_declarations, insight=4, hides="remarks"),
    Pass("dropping metadata", anonymize.drop_remarks, insight=5, hides="remarks", cosmetic=True),
    Pass("making dimensions static", dynamic.make_static, insight=5, lessens_work=True, changes_inputs=True),
    Pass("narrowing the profile", dynamic.narrow_together, insight=2, lessens_work=True, changes_inputs=True),
    Pass("narrowing ranges", dynamic.narrow_ranges, insight=4, lessens_work=True, changes_inputs=True),
    Pass("dropping operands", operands.drop_operands, insight=3),
    Pass("dropping attributes", attributes.drop_attributes, insight=4),
    Pass("shrinking all sizes", sizes.shrink_everything, lessens_work=True),
    Pass("shrinking equal sizes", sizes.shrink_equal_sizes, insight=3, lessens_work=True),
    Pass("shrinking related sizes", sizes.shrink_multiples, insight=2, lessens_work=True),
    Pass("shrinking single dimensions", sizes.shrink_one_axis, insight=3, lessens_work=True),
    Pass("replacing weights", weights.weights_to_ones, insight=3, hides="weights"),
    Pass("replacing weights", weights.weights_to_patterns, insight=3, hides="weights"),
    Pass("replacing data in attributes", attribute_data.attributes_to_ones, insight=4, hides="weights"),
    Pass("replacing data in attributes", attribute_data.attributes_to_patterns, insight=3, hides="weights"),
    Pass("lowering integers", weights.lower_integers, insight=4, hides="weights", lessens_work=True),
    Pass("replacing calibration scales", flags.plain_scales, insight=4, hides="weights"),
    Pass("turning weights into inputs", weights.weights_to_inputs, insight=3, changes_inputs=True),
    Pass("replacing names", anonymize.rename_everything, insight=5, hides="names", cosmetic=True),
)


@dataclass(frozen=True)
class Passes:
    """The passes of one minimization. With no `polish`, it only finds the nodes at fault."""

    locate: tuple[Pass, ...] = LOCATE
    structure: tuple[Pass, ...] = STRUCTURE
    polish: tuple[Pass, ...] = POLISH
    batches: tuple[Pass, ...] = ()  # which try much of `polish` in one build
    short_names: tuple[Pass, ...] = (SHORT_NAMES,)


def passes_for(keep_names: bool = False, keep_weights: bool = False) -> Passes:
    opted_out = {"names": keep_names, "weights": keep_weights}
    polish = tuple(one for one in POLISH if not opted_out.get(one.hides))
    return Passes(polish=polish, batches=_batches(polish), short_names=() if keep_names else (SHORT_NAMES,))


def _batches(polish: tuple[Pass, ...]) -> tuple[Pass, ...]:
    def of(*functions: object) -> list[Pass]:
        return [one for one in polish if one.edits in functions]

    harmless = [one for one in polish if one.hides == "remarks"]
    simpler = of(operands.drop_operands, attributes.drop_attributes)
    smaller = of(sizes.shrink_everything, sizes.shrink_equal_sizes, weights.weights_to_ones)
    batches = together.together([*harmless, *simpler, *smaller], [*harmless, *smaller], harmless)
    return (*of(dynamic.make_static), Pass("polishing", batches, lessens_work=True))


LOCATING = Passes(polish=())
