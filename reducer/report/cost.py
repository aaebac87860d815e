"""What a model costs before and after it was changed, as frozen data and in words."""

from collections.abc import Callable
from dataclasses import dataclass

from reducer.report.escape import some_of

ENGINE, RUNTIME, GRAPH = "engine", "onnxruntime", "graph"
MOST_BYTES, MOST_TIMES_THE_MEMORY = 2 * 10**9, 10
MOST_TIMES_SLOWER, NOTICEABLE_SECONDS = 3, 1e-3
ENGINE_OVERHEAD = 0.05  # seconds; launching kernels and copying can make any small engine slower by less than this
MOST_NAMED = 3


@dataclass(frozen=True)
class Figure:
    value: float | None
    how: str  # ENGINE, RUNTIME or GRAPH; without a value, why there is none


@dataclass(frozen=True)
class Figures:
    before: Figure
    after: Figure


@dataclass(frozen=True)
class Cost:
    bytes: Figures  # at the profile's max
    seconds: Figures  # at its opt; the engine's where one has run
    seconds_in_onnxruntime: Figures  # which can be compared even if the original has no engine
    quantized_products: Figures  # whose operands both are
    unquantized: tuple[str, ...] = ()  # the products that have lost a quantized operand, in the user's names

    @property
    def needs_much_memory(self) -> bool:
        before, after = self.bytes.before.value or 0, self.bytes.after.value or 0
        return after > MOST_BYTES and after > MOST_TIMES_THE_MEMORY * before

    @property
    def slowdown(self) -> float:
        """1 if it is not known, or too short a time to tell."""
        before, after = self.seconds_in_onnxruntime.before.value, self.seconds_in_onnxruntime.after.value
        return after / before if before and after and abs(after - before) > NOTICEABLE_SECONDS else 1

    @property
    def is_slow(self) -> bool:
        return self.slowdown > MOST_TIMES_SLOWER

    @property
    def is_slow_as_engine(self) -> bool:
        """Beside the original in onnxruntime. A node can be cheap there, and a long loop in an engine."""
        before, after = self.seconds.before.value, self.seconds.after.value
        if not before or not after or self.seconds.after.how != ENGINE:
            return False
        return after > MOST_TIMES_SLOWER * before and after - before > ENGINE_OVERHEAD

    @property
    def drawbacks(self) -> list[str]:
        """Why a cheaper cure is worth looking for. Each completes "It ..."."""
        found = [f"needs {in_bytes(self.bytes.after.value or 0)} at max"] if self.needs_much_memory else []
        if self.unquantized:
            found.append(f"takes a quantized operand from {some_of(self.unquantized, MOST_NAMED)}")
        if self.is_slow:
            found.append(f"is {self.slowdown:,.0f} times slower in onnxruntime")
        return found

    def lines(self) -> list[str]:
        time = _pair(self.seconds, in_seconds)
        if self.seconds.before.how != self.seconds.after.how and self.seconds.after.how == ENGINE:
            time += f", or {_figure(self.seconds_in_onnxruntime.after, in_seconds)}"
        if self.is_slow:
            time += f"; {self.slowdown:,.0f} times slower there"
        if self.is_slow_as_engine:
            time += "; the engine is slower than your model on the processor"
        before, after = self.quantized_products.before.value, self.quantized_products.after.value
        products = f"products in INT8: {before:,} before, {after:,} after"
        if self.unquantized:
            products += f"; {some_of(self.unquantized, MOST_NAMED)} lost a quantized operand"
        return [f"memory at max: {_pair(self.bytes, in_bytes)}", f"time at opt: {time}", products]


def in_bytes(count: float) -> str:
    if count < 1e5:  # a process's memory shows no less
        return "under 0.1 MB"
    return f"{_rounded(count / 1e9)} GB" if count >= 1e9 else f"{_rounded(count / 1e6)} MB"


def in_seconds(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(seconds * 1000)} ms"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def _figure(figure: Figure, words: Callable[[float], str]) -> str:
    if figure.value is None:
        return f"not measured ({figure.how})"
    return f"{words(figure.value)} {'as an engine' if figure.how == ENGINE else f'in {figure.how}'}"


def _pair(figures: Figures, words: Callable[[float], str]) -> str:
    return f"before, {_figure(figures.before, words)}; after, {_figure(figures.after, words)}"
