"""The same graph in other element types."""

from collections.abc import Mapping

from onnx import GraphProto, ModelProto, helper, numpy_helper

from reducer.graph import values, walk

TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")  # those that give the type of a result


def element_types(model: ModelProto) -> set[int]:
    """Those that the model declares, stores or casts to."""
    declared = {walk.tensor_type(value.type).elem_type for value in _declarations(model)}
    named = {attribute.i for attribute in walk.all_attributes(model) if attribute.name in TYPE_ATTRIBUTES}
    return declared | named | {tensor.data_type for tensor in walk.all_tensors(model)}


def _declarations(model: ModelProto) -> list[walk.ValueInfoProto]:
    ports = [value for graph in walk.graphs(model) for value in (*graph.input, *graph.output)]
    return [*ports, *(value for scope in walk.scopes(model) for value in scope.value_info)]


def retyped(model: ModelProto, types: Mapping[int, int]) -> ModelProto:
    """Each type gives way to another. A weight that is stored outside the model gets a Cast."""
    model = walk.copied(model)
    for value in _declarations(model):
        if (kind := walk.tensor_type(value.type)).elem_type in types:
            kind.elem_type = types[kind.elem_type]
    for attribute in walk.all_attributes(model):
        if attribute.name in TYPE_ATTRIBUTES and attribute.i in types:
            attribute.i = types[attribute.i]
    for tensor in walk.all_tensors(model):
        if tensor.data_type in types and (array := values.array_of(tensor)) is not None:
            dtype = helper.tensor_dtype_to_np_dtype(types[tensor.data_type])
            values.overwrite(tensor, numpy_helper.from_array(values.converted(array, dtype)))
    for graph in reversed(walk.graphs(model)):
        _cast_the_rest(graph, types)
    return model


def _cast_the_rest(graph: GraphProto, types: Mapping[int, int]) -> None:
    def cast(name: str, data_type: int) -> walk.NodeProto:
        return helper.make_node("Cast", [f"{name}@stored"], [name], to=types[data_type])

    for at, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Constant" and node.attribute and node.attribute[0].t.data_type in types:
            graph.node.insert(at + 1, cast(node.output[0], node.attribute[0].t.data_type))
            node.output[0] += "@stored"
    left = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type in types}
    walk.retain(graph.input, [value.name not in left for value in graph.input])
    for name, tensor in left.items():
        graph.node.insert(0, cast(name, tensor.data_type))
        tensor.name += "@stored"
