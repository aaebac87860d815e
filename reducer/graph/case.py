"""A model with its profiles and builder flags."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from onnx import ModelProto, ValueInfoProto

from oracles.flags import Flag
from oracles.profile import Profile, Range
from oracles.request import Port, Request
from oracles.sample import Sample
from reducer.graph import names, values, walk
from reducer.graph.index import Index
from reducer.graph.provenance import Provenance
from reducer.graph.weights import Store

EMBEDDED_BYTES = 8 << 20  # a candidate with fewer weights than this carries them inside
SHAREABLE_BYTES = 1 << 26  # a result with more weights than this is not zipped


@dataclass(frozen=True, eq=False)
class Case:
    """Never changed once made, its model included."""

    model: ModelProto
    profiles: tuple[Profile, ...] = (Profile(),)  # at least one, and all with the same dynamic inputs
    flags: tuple[Flag, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)
    tidy: bool = True  # sorted, and no name is defined twice
    sample: Sample | None = None  # with --compare: the values on which it is run
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # for costly functions of the case

    @property
    def shapes(self) -> Mapping[str, Range]:
        """Of each dynamic input, in the first profile."""
        return self.profiles[0].shapes

    @property
    def values(self) -> Mapping[str, Range]:
        """Of small inputs where known, in the first profile."""
        return self.profiles[0].values

    @property
    def ranges(self) -> list[Mapping[str, Range]]:
        """The shapes and the values of each profile."""
        return [spans for profile in self.profiles for spans in (profile.shapes, profile.values)]

    @property
    def has_profile(self) -> bool:
        """False if every dynamic size is 1. That is the default, and says nothing of the sizes in use."""
        declared = {port.name: port.dims for port in self.inputs}
        spans = [(declared[name], span) for profile in self.profiles for name, span in profile.shapes.items()]
        return not spans or any(dim < 0 and size != 1 for dims, span in spans for dim, size in zip(dims, span.max))

    @cached_property
    def index(self) -> Index:
        return Index(self.model)

    @cached_property
    def nodes(self) -> int:
        return walk.count_nodes(self.model)

    @cached_property
    def digest(self) -> str:
        """A journal's keys hold it, so its form must not change between releases."""
        ranges = [sorted(spans.items()) for spans in self.ranges]
        settings = repr((*ranges, self.flags)) + (self.sample.digest if self.sample else "")
        return hashlib.sha256(self.model.SerializeToString() + settings.encode()).hexdigest()[:32]

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        return tuple(map(_port, walk.real_inputs(self.model.graph)))

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        return tuple(map(_port, self.model.graph.output))

    @cached_property
    def shape_inputs(self) -> frozenset[str]:
        fitting = [port.name for port in self.inputs if port.dtype in ("int32", "int64") and len(port.dims) <= 1]
        return frozenset(name for name in fitting if name not in self.shapes and name in self.index.sizing)

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that a message about this model could hold."""
        nodes = (node.name for node in walk.all_nodes(self.model) if node.name)
        dims = (dim.dim_param for dim in names.named_dimensions(self.model))
        return frozenset([*names.tensor_names(self.model), *nodes, *dims])

    def only(self, profile: int) -> "Case":
        """The same model with just one of its profiles."""
        return self if len(self.profiles) == 1 else replace(self, profiles=(self.profiles[profile],))

    def request(self, store: Store, embed_up_to: int = EMBEDDED_BYTES) -> Request:
        data, weights = store.serialize(self.model, embed_up_to)
        request = Request(data, weights, self.inputs, self.outputs, self.profiles, self.shape_inputs, self.flags)
        return replace(request, sample=self.sample)

    def remember(self, function: Callable[["Case"], Any]) -> Any:
        try:
            return self.memo[function]
        except KeyError:
            return self.memo.setdefault(function, function(self))

    def forget(self) -> None:
        """Free what can be computed again."""
        self.memo.clear()
        self.__dict__.pop("index", None)
        self.__dict__.pop("names", None)


def _port(value: ValueInfoProto) -> Port:
    kind = (value.type.WhichOneof("value") or "").removesuffix("_type")
    dtype = values.numpy_type(walk.tensor_type(value.type).elem_type)
    return Port(value.name, dtype, walk.dimensions(value), kind if kind in ("sequence", "optional") else "")
