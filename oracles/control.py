"""A healthy model, which tells a failure of the model from one of the command or the machine."""

from collections.abc import Collection, Sequence

import onnx.parser
from onnx import ModelProto

HARMLESS = ("Relu", "Neg", "Abs", "Sigmoid", "Floor", "Ceil", "Exp", "Softsign")
ON_ANY_DEVICE = ("Relu", "Sigmoid", "Tanh")
TEXT = '<ir_version: 6, opset_import: ["" : 11]> control (float[{0},4,4,4] x) => (float[{0},4,4,4] y) {{ y = {1} (x) }}'


def control_model(suspects: Collection[str] = (), dynamic: bool = False, among: Sequence[str] = HARMLESS) -> ModelProto:
    """One node, of an operator that is not among the suspects if there is such a one. `dynamic` frees its batch."""
    operator = next((name for name in among if name not in suspects), among[0])
    return onnx.parser.parse_model(TEXT.format("N" if dynamic else 1, operator))
