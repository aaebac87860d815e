"""Drop optional operands, spare variadic ones, and optional outputs that nothing reads."""

from onnx.defs import OpSchema

from reducer.graph import walk
from reducer.graph.case import Case
from reducer.graph.draft import Draft
from reducer.passes.context import Context, operations, title_at
from reducer.search.edits import Edits, in_halves

Operand = tuple[int, str, int, bool]  # node, "input" or "output", position, whether later ones move up
Option = OpSchema.FormalParameterOption


def drop_operands(case: Case, context: Context) -> Edits[Operand]:
    def listed(at: int) -> list[Operand]:
        node = case.index.nodes[at]
        found: list[Operand] = []
        schema = walk.schema(node, case.model)
        for side, formals in (("input", schema.inputs), ("output", schema.outputs)) if schema else ():
            names = getattr(node, side)
            for position, name in enumerate(names if formals else ()):
                option = walk.formal(formals, position).option
                is_spare = side == "input" and len(names) > len(formals) and not walk.bodies(node)
                if option == Option.Optional and name and (side == "input" or not case.index.uses[name]):
                    found.append((at, side, position, False))
                elif option == Option.Variadic and is_spare:
                    found.append((at, side, position, True))
        return found

    def apply(chosen: list[Operand]) -> Case:
        draft, chosen = Draft(case), sorted(chosen, reverse=True)
        for (_, side, position, closes), (_, node) in zip(chosen, draft.placed(operand[0] for operand in chosen)):
            names = getattr(node, side)
            names[position : position + 1] = [] if closes else [""]
            while names and not names[-1] and not walk.bodies(node):
                del names[-1]
        return draft.finish()

    def describe(operand: Operand) -> str:
        at, side, position, _ = operand
        return f"without the {side} `{getattr(case.index.nodes[at], side)[position]}` of {title_at(case, at)}"

    return in_halves([operand for at in operations(case) for operand in listed(at)], apply, describe)
