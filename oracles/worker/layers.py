"""Settings for single layers and tensors, applied by trtexec's rules."""

from typing import Any, Dict, List, Optional, Tuple

NOT_ACTIVATIONS = ("INT32", "INT64", "BOOL", "UINT8")


def rule_for(name: str, rules: Dict[str, Any]) -> Optional[str]:
    """The name itself, or else the longest rule that fits it, where a rule's first `*` stands for any text."""
    if name in rules:
        return name
    for rule in sorted(rules, key=len, reverse=True):
        start, star, end = rule.partition("*")
        if star and name.startswith(start) and name[len(start) :].endswith(end):
            return rule
    return None


def holds_activations(tensor: Any) -> bool:
    return tensor is not None and tensor.dtype.name not in NOT_ACTIVATIONS


def computes_activations(layer: Any) -> bool:
    """A pattern passes over the layers that work on integers, booleans or shapes."""
    source = layer.get_input(0) if layer.num_inputs else None
    result = layer.get_output(0) if layer.num_outputs else None
    if layer.precision.name in NOT_ACTIVATIONS:
        return False
    if source is None:
        return layer.type.name != "CONSTANT" or holds_activations(result)
    return not source.is_shape_tensor and (holds_activations(source) or holds_activations(result))


def set_precisions(layers: List[Any], rules: Dict[str, Any]) -> None:
    for layer in layers:
        rule = rule_for(layer.name, rules)
        if rule is not None and (rule == layer.name or computes_activations(layer)):
            layer.precision = rules[rule]


def has_free_outputs(layer: Any) -> bool:
    """Whether a pattern may set the types of its outputs."""
    if not layer.num_outputs or layer.precision.name in ("INT32", "BOOL"):
        return False
    result = layer.get_output(0)
    return not result.is_shape_tensor and not (layer.type.name == "CONSTANT" and result.dtype.name == "INT32")


def set_output_types(layers: List[Any], rules: Dict[str, List[Any]]) -> None:
    for layer in layers:
        rule = rule_for(layer.name, rules)
        if rule is not None and (rule == layer.name or has_free_outputs(layer)):
            for index in range(layer.num_outputs):
                layer.set_output_type(index, rules[rule][index % len(rules[rule])])


def set_devices(config: Any, layers: List[Any], rules: Dict[str, Any]) -> None:
    for layer in layers:
        rule = rule_for(layer.name, rules)
        if rule is not None:
            config.set_device_type(layer, rules[rule])


def set_formats(tensors: List[Any], formats: List[Tuple[Any, List[Any]]]) -> None:
    """A format is a type, or None to keep it, and the layouts to allow. A single one is for every tensor."""
    for index, tensor in enumerate(tensors):
        dtype, layouts = formats[index % len(formats)]
        if dtype is not None and tensor.dtype != dtype:
            tensor.dtype = dtype
        tensor.allowed_formats = sum(1 << int(layout) for layout in set(layouts))


def make_int8_inputs_float(trt: Any, inputs: List[Any]) -> None:
    """trtexec does so up to release 10.0, unless it is given --inputIOFormats."""
    for tensor in inputs:
        if tensor.dtype.name == "INT8":
            tensor.dtype = trt.DataType.FLOAT


def mark_for_debugging(network: Any, layers: List[Any], inputs: List[Any], names: List[str]) -> None:
    for tensor in inputs + [layer.get_output(index) for layer in layers for index in range(layer.num_outputs)]:
        if tensor is not None and tensor.name in names:
            network.mark_debug(tensor)


def two_of_four(weights: Any, rows: int, channels: int) -> Any:
    """A copy in which the last two of every four channels are zero."""
    pruned = weights.reshape(rows, channels, -1).copy()
    pruned[:, 2::4] = pruned[:, 3::4] = 0
    return pruned.ravel()


def prune_weights(trt: Any, layers: List[Any]) -> List[Any]:
    """--sparsity=force, for convolutions and matrix products. Returns the new weights, which must outlive the build."""
    kept = []
    constants = {layer.get_output(0).name: layer for layer in layers if layer.type.name == "CONSTANT"}
    for layer in layers:
        if layer.type.name == "CONVOLUTION":
            layer.__class__ = trt.IConvolutionLayer
            if getattr(layer.kernel, "size", 0) > 0 and hasattr(layer.kernel, "reshape"):
                channels = layer.kernel.size // (layer.num_output_maps * trt.volume(layer.kernel_size_nd))
                kept.append(two_of_four(layer.kernel, layer.num_output_maps, channels))
                layer.kernel = kept[-1]
        elif layer.type.name == "MATRIX_MULTIPLY" and layer.get_input(1).name in constants:
            left, right = layer.get_input(0), layer.get_input(1)
            if len(left.shape) == len(right.shape) == 2 and right.dtype.name in ("FLOAT", "HALF"):
                constant = constants[right.name]
                layer.__class__, constant.__class__ = trt.IMatrixMultiplyLayer, trt.IConstantLayer
                rows, channels = right.shape if layer.op1.name == "TRANSPOSE" else (1, right.shape[0])
                kept.append(two_of_four(constant.weights, rows, channels))
                constant.weights = kept[-1]
    return kept
