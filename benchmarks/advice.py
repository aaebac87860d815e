"""Follow each rule's advice on a real export, and see whether that cures it.

    python benchmarks/advice.py OUT [RULE ...]

Needs torch, torchvision and onnxscript. Each row exports a model that the builder refuses, lets `--fix` name its rules,
exports it again as the advice says, and judges that with `reducer.check`. OUT gets the models and advice.md.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import torch.nn.functional as F
import torchvision
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn

import reducer

Export = Callable[[Path], None]
SYMMETRIC = {"ActivationSymmetric": True, "QuantizeBias": False}
PRODUCTS = ["Conv", "MatMul", "Gemm"]


@dataclass(frozen=True)
class Row:
    rule: str
    before: Export
    after: Export
    shapes: tuple[str, ...] = ()  # of the input x, at min, opt and max
    options: dict[str, Any] = field(default_factory=dict)  # for `reduce`


class Calling(nn.Module):
    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Any:
        return self.function(x, *self.layers)


def exported(model: Any, x: Tensor, dynamic: tuple[int, ...] = (), **options: Any) -> Export:
    def export(path: Path) -> None:
        module = model if isinstance(model, nn.Module) else Calling(model)
        module.train(options.get("training") is not None)
        settings = {"dynamo": False, "opset_version": 17, "dynamic_axes": {"x": list(dynamic)} if dynamic else None}
        torch.onnx.export(module, (x,), str(path), input_names=["x"], output_names=["y"], **settings | options)

    return export


def quantized(plain: Export, x: Tensor, **options: Any) -> Export:
    class Reader(quantization.CalibrationDataReader):
        def __init__(self) -> None:
            self.feeds = iter([{"x": x.numpy()}])

        def get_next(self) -> Any:
            return next(self.feeds, None)

    return then(plain, lambda path: quantization.quantize_static(path, path, Reader(), **options))


def then(first: Export, second: Export) -> Export:
    def both(path: Path) -> None:
        first(path)
        second(path)

    return both


def optimize(path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(path.read_bytes(), options)


def in_four_bits(**options: Any) -> Export:
    def quantize(path: Path) -> None:
        quantizer = MatMulNBitsQuantizer(str(path), block_size=32, **options)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))

    return quantize


@torch.jit.script
def by_chunks(x: Tensor) -> Tensor:
    total = torch.zeros(1)
    for i in range((x.size(0) + 15) // 16):
        total = total + x[i * 16 : i * 16 + 16].max()
    return total


@torch.jit.script
def by_whole_chunks(x: Tensor) -> Tensor:
    total, count = torch.zeros(1), (x.size(0) - 1) // 16
    for i in range(count):
        total = total + x[i * 16 + torch.arange(16)].max()
    return total + x[count * 16 :].max()


@torch.jit.script
def branching(x: Tensor) -> Tensor:
    return x[x > 0].sum() * x if bool(x.sum() > 0) else -x


@torch.jit.script
def growing(x: Tensor) -> Tensor:
    for _ in range(4):
        x = torch.cat([x, x.sum(1, keepdim=True).sin()], 1)
    return x


def growing_traced(x: Tensor) -> Tensor:
    for _ in range(4):
        x = torch.cat([x, x.sum(1, keepdim=True).sin()], 1)
    return x


@torch.jit.script
def unbound(x: Tensor) -> Tensor:
    return x.unbind(0)[-1].reshape(1, 64)


def spectrogram(x: Tensor) -> Tensor:
    return torch.stft(x, 16, 4, window=torch.hann_window(16), center=False, onesided=False, return_complex=False)


def spectrogram_by_convolution(x: Tensor) -> Tensor:
    basis = torch.view_as_real(torch.fft.fft(torch.eye(16))).permute(0, 2, 1) * torch.hann_window(16)
    weights = torch.tensor(basis.reshape(32, 1, 16).tolist())
    return F.conv1d(x[:, None], weights, stride=4).reshape(1, 16, 2, -1).transpose(2, 3)


def frames(x: Tensor, most: int | None = None) -> Tensor:
    length = x.exp().sum().long()
    steps = torch.arange(length if most is None else torch.clamp(length, max=most))
    return torch.arange(steps.size(0), dtype=torch.float32) * x[:, None]


def masked(x: Tensor, convolution: nn.Module, from_zeros: bool) -> Tensor:
    return torch.zeros_like(x) + convolution(x) if from_zeros else convolution(x)


def rows() -> list[Row]:
    torch.manual_seed(0)
    vector, matrix, image = torch.randn(32), torch.randn(2, 64), torch.randn(1, 3, 32, 32)
    lengths, ids = ("16", "32", "64"), torch.arange(4)
    cnn = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4)
    )
    mlp, lookup = (
        nn.Sequential(nn.Linear(64, 64, False), nn.GELU()),
        nn.Sequential(nn.Embedding(64, 16), nn.Linear(16, 4)),
    )
    norm, line = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), nn.Conv1d(1, 1, 3, padding=1)
    as_advised = {
        "activation_type": quantization.QuantType.QInt8,
        "extra_options": SYMMETRIC,
        "op_types_to_quantize": PRODUCTS,
    }
    bags = nn.EmbeddingBag(64, 16, mode="sum").requires_grad_(False)
    filters = torch.randn(2, 3)
    heads, boxes = torch.randn(1, 2, 8, 16), torch.rand(1, 40, 5)

    def gru(hidden: int) -> Export:
        return exported(Calling(lambda x, layer: layer(x)[0], nn.GRU(2, hidden)), torch.randn(8, 1, 2))

    def attend(x: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(x, x.sin(), x.cos())

    def resized(**options: Any) -> Export:
        return exported(
            lambda x: F.interpolate(x, (8, 8), mode="bilinear", **options), image, dynamo=True, opset_version=18
        )

    return [
        Row("fold-dequantize", quantized(exported(cnn, image), image), quantized(exported(cnn, image), image, **as_advised), options={"allow": "precision"}),
        Row("dequantize-table", quantized(exported(lookup, ids), ids, op_types_to_quantize=["Gather"]), quantized(exported(lookup, ids), ids, **as_advised), options={"allow": "precision"}),
        Row("dynamic-quantization", then(exported(mlp, matrix), lambda path: quantization.quantize_dynamic(path, path)), exported(mlp, matrix)),
        Row("n-bits-as-dequantize", then(exported(mlp, matrix), in_four_bits(is_symmetric=True)), then(exported(mlp, matrix), in_four_bits(is_symmetric=True, quant_format=quantization.QuantFormat.QDQ))),
        Row("fused-activation", then(exported(cnn, image), optimize), exported(cnn, image)),
        Row("definition", exported(attend, heads, dynamo=True, opset_version=23), exported(attend, heads, dynamo=True, opset_version=18)),
        Row("resize", resized(antialias=True), resized(antialias=False)),
        Row("batch-statistics", exported(norm, image, training=torch.onnx.TrainingMode.TRAINING, do_constant_folding=False), exported(norm, image)),
        Row("max-pool", exported(lambda x: F.max_pool2d(x, 2, dilation=2), image), exported(lambda x: F.max_pool2d(x, 2), image)),
        Row("one-hot", exported(lambda x: F.one_hot(x.argsort() , x.size(0)), vector, (0,)), exported(lambda x: (x.argsort().unsqueeze(-1) == torch.arange(x.size(0))).long(), vector, (0,)), lengths),
        Row("top-k-in-rounds", exported(lambda x: x.sort()[0], torch.randn(5000)), exported(lambda x: x.topk(3840, largest=False)[0], torch.randn(5000))),
        Row("non-zero", exported(lambda x: x[x > 0].sum(), vector), exported(lambda x: torch.where(x > 0, x, 0).sum(), vector)),
        Row("nonzero-of-ones", exported(lambda x: x[torch.ones_like(x).nonzero()[:, 0]], vector, (0,)), exported(lambda x: x[torch.arange(x.size(0))], vector, (0,)), lengths),
        Row("neutral-operand", *(exported(Calling(lambda x, layer, zeros=zeros: masked(x, layer, zeros), line), vector[None, None], (2,)) for zeros in (True, False)), tuple(f"1x1x{n}" for n in lengths)),
        Row("power", *(exported(lambda x, root=root: F.interpolate(x.reshape(1, root(x.size(1)), -1, 1), scale_factor=2.0), torch.randn(1, 16), (1,)) for root in (lambda n: (n**0.5).long(), lambda n: torch.sqrt(n.float()).long())), ("1x16", "1x16", "1x64")),
        Row("integer-sizes", exported(lambda x: x[: (x.size(0) * 0.5 == 8.0).long() + 1], vector, (0,)), exported(lambda x: x[: (x.size(0) == 16).long() + 1], vector, (0,)), lengths),
        Row("cap-100000", exported(frames, vector[:4], (0,)), exported(lambda x: frames(x, 1000), vector[:4], (0,)), ("1", "2", "4"), {"allow": "bounded-size"}),
        Row("bitwise", exported(lambda x: ((x > 0).int() & (x < 1).int()).float(), vector, dynamo=True, opset_version=18), exported(lambda x: ((x > 0) & (x < 1)).float(), vector, dynamo=True, opset_version=18)),
        Row("widen-integers", exported(lambda x: (x > 0).to(torch.uint8).t().float(), matrix), exported(lambda x: (x > 0).t().float(), matrix)),
        Row("sequence", exported(Calling(unbound), matrix), exported(lambda x: x[-1].reshape(1, 64), matrix)),
        Row("if-decided", exported(lambda x: x.exp().squeeze(1), matrix[:, :1], (0, 1)), exported(lambda x: x.exp()[:, 0], matrix[:, :1], (0, 1)), ("1x1", "2x1", "4x1")),
        Row("if-select", exported(Calling(branching), vector), exported(lambda x: torch.where(x.sum() > 0, x.relu().sum() * x, -x), vector)),
        Row("loop-windows", exported(Calling(by_chunks), vector, (0,)), exported(Calling(by_whole_chunks), vector, (0,)), lengths),
        Row("loop-unroll", exported(Calling(growing), matrix), exported(growing_traced, matrix)),
        Row("loop-at-once", exported(Calling(lambda x, bags: bags(x, torch.arange(0, 4, 2) + x[0] * 0), bags), ids), exported(lambda x: F.embedding(x.reshape(2, 2), bags.weight).sum(dim=1), ids)),
        Row("conv-as-matmul", exported(lambda x: F.conv2d(image, x.reshape(-1, 3, 1, 1)), filters, (0,), dynamo=True, opset_version=18), exported(lambda x: (x @ F.unfold(image, 1)).reshape(1, -1, 32, 32), filters, (0,)), ("1x3", "2x3", "4x3")),
        Row("pool-batch-axis", exported(lambda x: F.max_pool2d(x, 2), image[0]), exported(lambda x: F.max_pool2d(x[None], 2)[0], image[0])),
        Row("stft", exported(spectrogram, matrix[:1]), exported(spectrogram_by_convolution, matrix[:1])),
        Row("pad-hidden-size", gru(5), gru(16), options={"timeout": 5}),
        Row("non-max-suppression", exported(lambda x: torchvision.ops.nms(x[0, :, :4], x[0, :, 4], 0.5), boxes), exported(lambda x: x[0] * 1, boxes)),
    ]  # fmt: skip


def judged(row: Row, folder: Path) -> list[str]:
    before, after = folder / f"{row.rule}.onnx", folder / f"{row.rule}-advised.onnx"
    row.before(before)
    row.after(after)
    flags = [f"--{point}Shapes=x:{shape}" for point, shape in zip(("min", "opt", "max"), row.shapes)]
    try:
        changes = reducer.reduce(before, flags=flags, fix=True, **row.options).report["fix"]["changes"]
        rules = ", ".join(change["rule"] for change in changes) or "no fix"
    except reducer.NotReproduced:
        rules = "it builds"
    builds = reducer.check(after, after, flags=flags, timeout=60).report["builds"]
    is_same = reducer.check(before, after, flags=flags, oracle=lambda _: None).passed
    return [row.rule, rules, "yes" if builds else "no", "yes" if is_same else "no"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("rules", nargs="*")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")  # the exporters have many
    lines = [
        "| Advice of | `--fix` on the first export | The second builds | It computes the same |",
        "|---|---|---|---|",
    ]
    for row in rows():
        if row.rule in options.rules or not options.rules:
            lines.append(f"| {' | '.join(judged(row, options.out))} |")
            print(lines[-1], file=sys.stderr, flush=True)
    (options.out / "advice.md").write_text("\n".join([*lines, ""]), "utf-8")


if __name__ == "__main__":
    main()
