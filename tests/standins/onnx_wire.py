"""Just enough of ONNX's wire format for the stand-in of TensorRT, whose Python may have no protobuf."""

import collections

Node = collections.namedtuple("Node", "name operator inputs outputs")
Value = collections.namedtuple("Value", "name element shape")  # an element type as TensorProto numbers them
Graph = collections.namedtuple("Graph", "nodes constants inputs outputs")


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def _fields(data):
    """Field number -> its values. Raises IndexError or KeyError for what is not a message."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            value, at = _varint(data, at)
        else:
            size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            value, at = data[at : at + size], at + size
        found[key >> 3].append(value)
    return found


def _inner(fields, number):
    return _fields(b"".join(fields[number]))


def _text(fields, number):
    return b"".join(fields[number]).decode()


def _value(fields):
    tensor = _inner(_inner(fields, 2), 1)
    shape = tuple((_fields(dimension)[1] or [-1])[0] for dimension in _inner(tensor, 2)[1])
    return Value(_text(fields, 1), (tensor[1] or [1])[0], shape)


def _node(fields):
    return Node(_text(fields, 3), _text(fields, 4), *([name.decode() for name in fields[at]] for at in (1, 2)))


def read_graph(data):
    graph = _fields(_fields(data)[7][0])
    constants = [Value(_text(one, 8), one[2][0], ()) for one in map(_fields, graph[5])]
    inputs, outputs = ([_value(_fields(one)) for one in graph[at]] for at in (11, 12))
    inputs = [one for one in inputs if one.name not in {constant.name for constant in constants}]
    return Graph([_node(_fields(one)) for one in graph[1]], constants, inputs, outputs)
