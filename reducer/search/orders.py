"""Orders in which to try subsets of a list. Knows nothing of ONNX.

An order yields the positions to apply, and is sent whether that was accepted. Every subset that it
yields holds all that was accepted before, and the same answers always lead to the same questions.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any

Order = Generator[Sequence[int], bool, None]
SMALLEST_WINDOW = 4
GALLOP = (0, 2, 16)
# Past these, what remains is mostly a path between needed positions, which chunks remove faster.
FEW_LEFT = 16
MOST_NEEDED = 4
FAR = 256


def halving(count: int, first: int, last: int = 1) -> Order:
    """One pass of ddmin: chunks of `first`, then of half that, down to chunks of `last`."""
    done: list[int] = []
    left, size = list(range(count)), max(1, first)
    while left:
        refused: list[int] = []
        for start in range(0, len(left), size):
            chunk = left[start : start + size]
            (done if (yield done + chunk) else refused).extend(chunk)
        if size <= last:
            return
        left, size = refused, (min(size, len(refused)) + 1) // 2


def alternatives(groups: Sequence[int]) -> Order:
    """The positions come in groups of these sizes. Take the first of each group that is accepted."""
    done: list[int] = []
    start = 0
    for size in groups:
        for position in range(start, start + size):
            if (yield [*done, position]):
                done.append(position)
                break
        start += size


def ladders(groups: Sequence[int]) -> Order:
    """Each group runs from the boldest edit to the mildest. Try the first two, then bisect the rest."""
    done: list[int] = []
    start = 0
    for size in groups:
        # Everything before `low` was refused; `high` was accepted, or is the end.
        low, high = start, start + size
        while low < high:
            mildest_unknown = high == start + size  # on a second visit it is refused, and ends the matter
            if low < start + 2:
                position = low
            elif mildest_unknown:
                position = high - 1
            else:
                position = (low + high) // 2
            low, high = (low, position) if (yield [*done, position]) else (position + 1, high)
        if high < start + size:
            done.append(high)
        start += size


def windows(count: int) -> Order:
    """Narrow to a half, while one will do. The positions yielded are those to keep, here."""
    low, high = 0, count
    while high - low > SMALLEST_WINDOW:
        half, quarter = (high - low) // 2, (high - low) // 4
        for window in (range(low, low + half), range(low + half, high), range(low + quarter, high - quarter)):
            if (yield window):
                low, high = window.start, window.stop
                break
        else:
            return


def essentials(count: int, nearest_first: Callable[[list[int], list[int]], list[int]]) -> Order:
    """Find what must be kept, one position at a time. The positions yielded are those to keep, here.

    The shortest prefix that is accepted ends in a needed position. The rest of that prefix is then
    ordered by nearness to what is needed so far, which makes the next prefix short.
    """
    needed: list[int] = []
    pool = list(range(count))
    gallop: Sequence[int] = ()
    while pool and (len(needed) < 2 or len(pool) > FEW_LEFT) and len(needed) < MOST_NEEDED:
        low, high = 0 if needed else 1, len(pool)
        for length in gallop:
            if length >= high:
                break
            if (yield needed + pool[:length]):
                high = length
                break
            low = length + 1
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if (yield needed + pool[:middle]) else (middle + 1, high)
        if high == 0:
            return
        gallop = GALLOP[:1] if needed and high > FAR else GALLOP  # one far position suggests more of them
        needed.append(pool[high - 1])
        pool = nearest_first(needed, pool[: high - 1])


def only_all(count: int) -> Order:
    yield range(count)


def first_of(count: int) -> Order:
    return alternatives([count])


def send(generator: Generator[Any, bool, None], answer: bool) -> Any:
    """The next question; None when there is none."""
    try:
        return generator.send(answer)
    except StopIteration:
        return None
