"""Rules and the check see into a model's local functions only once those are inlined."""

from reducer.graph.case import Case
from reducer.graph.draft import Unrepairable
from reducer.graph.inline import inlined
from reducer.graph.tidy import tidied
from reducer.stages.watcher import Watcher


def without_functions(case: Case, watcher: Watcher) -> Case:
    functions = [(function.domain, function.name) for function in case.model.functions]
    try:
        return tidied(inlined(case, functions)) if functions else case
    except Unrepairable as why:
        watcher.note(f"ONNX cannot inline the model's functions, so nothing looks inside them: {why}")
        return case
