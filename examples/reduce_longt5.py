"""Reduce and fix the example model with the library."""

from pathlib import Path

import reducer

result = reducer.reduce(
    Path(__file__).with_name("longt5.onnx"),
    match="must be a build time constant",
    flags=[
        "--minShapes=input_ids:1x16,attention_mask:1x16",
        "--optShapes=input_ids:2x128,attention_mask:2x128",
        "--maxShapes=input_ids:4x512,attention_mask:4x512",
    ],
    fix=True,
)
print(result)
print("Operators:", [node.op_type for node in result.model.graph.node])
print("Failure:", result.signature.message)
print("Fix:", [change["does"] for change in result.report["fix"]["changes"]])
print("Saved in", result.save("longt5-reduced"))
