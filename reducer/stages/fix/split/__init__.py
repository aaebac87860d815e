"""The model in parts: TensorRT runs all that it can, and onnxruntime the rest."""
