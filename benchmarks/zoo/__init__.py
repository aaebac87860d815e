"""Exports of real architectures that fail to build, and a judge of their fixes. It needs Linux, and no download or GPU.

A seed draws each recipe: an architecture of transformers, timm, scikit-learn or `sources/pipelines`, with small random
weights; an exporter, an opset and dynamic axes; and perhaps float16, quantization or onnxruntime's optimizer. A batch
has one failing model for each architecture, at most three of a cause, and no hangs. `attempts.jsonl` says why a recipe
gave no case. The models also depend on the packages' releases, and on the list of pipelines.

`seen.txt` names the architectures that rules were developed against. It is whole for seed 21 only.

Only exporting needs PyTorch: `export` here, and `collect --from` on the machine that builds.

`judge/` imports nothing of the product, and runs no engine. A result is:

    cured       one model that builds in a fresh process, keeps its interface, computes the same in onnxruntime, keeps
                its quantized products, and needs at most 512 MB or 10 times the original's tensors
    split       parts that build and are right, with a product in TensorRT
    none        no result, or a right one that is not worth deploying
    WRONG       it computes something else or, for `reduce`, does not build
    not judged  the judge can't tell, and says why
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # a few default configurations name a backbone to download
