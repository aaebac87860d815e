"""What people do to a model between its export and TensorRT. Each step reads one file and writes another."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import copyfile

import onnx
import onnxruntime
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from benchmarks.zoo.case import Feed

Step = Callable[[Path, Path, list[Feed]], None]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def nothing(source: Path, target: Path, feeds: list[Feed]) -> None:
    copyfile(source, target)


def to_float16(source: Path, target: Path, feeds: list[Feed]) -> None:
    converted = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    converted.save_model_to_file(str(target))  # which sorts the casts into place


def quantize_dynamic(source: Path, target: Path, feeds: list[Feed], weights: QuantType) -> None:
    quantization.quantize_dynamic(source, target, weight_type=weights)


def quantize_static(source: Path, target: Path, feeds: list[Feed], form: QuantFormat, activations: QuantType) -> None:
    quantization.quantize_static(source, target, Calibration(feeds), quant_format=form, activation_type=activations)


def quantize_for_tensorrt(source: Path, target: Path, feeds: list[Feed]) -> None:
    options = {"ActivationSymmetric": True, "QuantizeBias": False}
    quantization.quantize_static(source, target, Calibration(feeds), per_channel=True, extra_options=options)


def optimize(source: Path, target: Path, feeds: list[Feed], level: GraphOptimizationLevel) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


# Each with how often it is drawn. Nearly every quantized model fails, so a few draws fill their share of a batch.
STEPS: dict[str, tuple[int, Step]] = {
    "nothing": (22, nothing),
    "float16": (6, to_float16),
    "dynamic-int8": (1, partial(quantize_dynamic, weights=QuantType.QInt8)),
    "dynamic-uint8": (1, partial(quantize_dynamic, weights=QuantType.QUInt8)),
    "qdq-int8": (1, partial(quantize_static, form=QuantFormat.QDQ, activations=QuantType.QInt8)),
    "qdq-uint8": (1, partial(quantize_static, form=QuantFormat.QDQ, activations=QuantType.QUInt8)),
    "qdq-symmetric": (2, quantize_for_tensorrt),
    "qoperator": (2, partial(quantize_static, form=QuantFormat.QOperator, activations=QuantType.QUInt8)),
    "optimized-basic": (1, partial(optimize, level=GraphOptimizationLevel.ORT_ENABLE_BASIC)),
    "optimized-extended": (3, partial(optimize, level=GraphOptimizationLevel.ORT_ENABLE_EXTENDED)),
}
