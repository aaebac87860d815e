"""Where architectures come from. Each module here has `architectures()` and `make(architecture, random)`."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

TORCH = ("torchscript", "dynamo")


@dataclass(frozen=True)
class Source:
    module: str
    exporters: tuple[str, ...]
    weight: int  # how often it is drawn
    share: float  # the most of a batch that it may fill, so that a short list lasts for several batches

    def load(self) -> ModuleType:
        return import_module(f"{__name__}.{self.module}")


SOURCES = {
    "transformers": Source("transformers_types", TORCH, weight=10, share=1),
    "timm": Source("timm_families", TORCH, weight=3, share=1),
    "pipeline": Source("pipelines", TORCH, weight=6, share=0.4),
    "sklearn": Source("estimators", ("skl2onnx",), weight=1, share=0.08),
}
