"""The list of rules, against the manual and against the real builder."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from reducer.rewrites.rules import RULES
from tests.reducer.rewrites.support import parse, rewritten, single
from tests.support import ROOT

BUILD = """
import pathlib, sys, tensorrt_rtx as trt
logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
for path in pathlib.Path(sys.argv[1]).iterdir():
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if parser.parse_from_file(str(path)) and builder.build_serialized_network(network, builder.create_builder_config()):
        print(path.stem)
"""


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


IMAGE, ROWS, WHOLE = {"x": ones(1, 2, 6, 6)}, {"x": ones(2, 8)}, {"x": ones(9, 9, dtype=np.int32)}
TOKENS = {"x": ones(1, 3, 32)}
SCATTER = {"x": ones(2, 8), "i": ones(9, 1, dtype=int), "u": ones(9, 8)}
REFUSED = {
    "fused-gelu": single("com.microsoft.BiasGelu", ROWS, {"b": ones(8)}),
    "fused-normalization": single("com.microsoft.SkipLayerNormalization", TOKENS | {"s": ones(1, 3, 32)}, {"g": ones(32)}),
    "fused-attention": single("com.microsoft.Attention", TOKENS, {"w": ones(32, 96), "b": ones(96)}, num_heads=2),
    "matmul-n-bits": single("com.microsoft.MatMulNBits", TOKENS, {"w": ones(4, 1, 16, dtype=np.uint8), "s": ones(4, 1)}, K=32, N=4, block_size=32),
    "n-bits-as-dequantize": single("com.microsoft.MatMulNBits", {"x": ones(1, 3, 64)}, {"w": ones(64, 2, 16, dtype=np.uint8), "s": ones(64, 2)}, K=64, N=64, block_size=32),
    "dynamic-quantization": parse("g (float[2, 2] x) => (int32[2, 1] y) <uint8[2, 1] w = {3, 200}> { q, s, z = DynamicQuantizeLinear(x)  y = MatMulInteger(q, w, z) }"),
    "top-k-in-rounds": single("TopK", {"x": ones(1, 5000)}, {"k": [4000]}, outputs=2),
    "scatter-reduction": single("ScatterND", SCATTER, opset=18, reduction="max"),
    "scatter-add-rows": single("ScatterND", SCATTER, reduction="add"),
    "sequence": parse("g (float[3, 2] x) => (float[1, 2] y) <int64 at = {1}> { s = SplitToSequence(x)  y = SequenceAt(s, at) }"),
    "widen-integers": parse("g (float[3] x) => (float[3] y) { a = Cast<to=2>(x)  y = Cast<to=1>(a) }"),
    "einsum-letters": single("Einsum", ROWS, equation="aB->Ba"),
    "bitwise": single("BitwiseAnd", WHOLE, {"mask": np.int32(6)}, opset=18),
    "dft": single("DFT", {"x": ones(1, 8, 1)}),
    "max-pool": single("MaxPool", IMAGE, outputs=2, kernel_shape=[2, 2]),
    "sum-pool": single("AveragePool", IMAGE, opset=19, kernel_shape=[2, 2], dilations=[2, 2]),
    "undilate": single("ConvTranspose", IMAGE, {"w": ones(2, 2, 2, 2)}, strides=[2, 2], dilations=[2, 2]),
    "definition": single("Attention", {name: ones(1, 2, 3, 8) for name in "qkv"}, opset=23),
    "unique": single("Unique", ROWS),
    "non-max-suppression": single("NonMaxSuppression", {"b": ones(1, 6, 4), "s": ones(1, 2, 6)}, {"most": [3]}),
    "resize": single("Resize", IMAGE, {"s": [1, 2, 3, 3]}, inputs=["x", "", "", "s"], opset=18, mode="linear", antialias=1),
}  # fmt: skip


def test_names_are_distinct():
    assert len({rule.name for rule in RULES}) == len(RULES)


def test_the_manual_gives_each_rule_its_guarantee():
    rows = [
        line.split(" | ") for line in (ROOT / "docs" / "rewrites.md").read_text().splitlines() if line.startswith("| `")
    ]
    documented = {(row[0].strip("| `"), row[1]) for row in rows if len(row) == 3}
    assert documented == {(rule.name, rule.guarantee.value) for rule in RULES}


def test_the_builder_refuses_each_original_and_takes_its_rewrite(tmp_path):
    pytest.importorskip("tensorrt_rtx")
    rules = {rule.name: rule for rule in RULES}
    for name, model in REFUSED.items():
        fixed = onnx.shape_inference.infer_shapes(rewritten(rules[name], model))
        model.graph.ClearField("output")
        model.graph.output.extend(fixed.graph.output)
        onnx.save(model, tmp_path / f"original-{name}.onnx")
        onnx.save(fixed, tmp_path / f"{name}.onnx")
    built = subprocess.run([sys.executable, "-c", BUILD, tmp_path], capture_output=True, text=True, check=True)
    assert set(built.stdout.split()) == set(REFUSED)
