"""Find where a native crash happened, because TensorRT's crashes print nothing.

Works on Linux with glibc; elsewhere a crash is known by its signal alone.
"""

import collections
import ctypes
import os
import platform
import signal
import sys
from typing import Any, Callable, List

# Offsets of the program counter and the stack pointer in ucontext_t.
REGISTERS = {"x86_64": (168, 160), "aarch64": (440, 432)}
SA_SIGINFO, SA_ONSTACK, SA_RESETHAND = 4, 0x08000000, 0x80000000
RUNTIME = ("libc.", "libc-", "libstdc++", "libgcc", "libpthread", "libm.")
DEPTH = 256
_alive: List[Any] = []


class Action(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_uint),
        ("restorer", ctypes.c_void_p),
    )


class Stack(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("flags", ctypes.c_int), ("size", ctypes.c_size_t))


class Symbol(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("rest", ctypes.c_void_p * 2))


def watch_for_crashes(note: Callable[..., None]) -> None:
    """Report `signal`, `overflow` and `sites` through `note`, then die of the same signal."""
    if sys.platform != "linux" or platform.machine() not in REGISTERS:
        return
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "backtrace") or not hasattr(libc, "dladdr"):
        return
    counter_at, stack_at = REGISTERS[platform.machine()]
    frames = (ctypes.c_size_t * DEPTH)()
    libc.backtrace(frames, 1)  # loads the unwinder while that is still safe

    def word(address: int) -> int:
        return ctypes.c_size_t.from_address(address).value

    def place(address: int) -> str:
        symbol = Symbol()
        if not libc.dladdr(ctypes.c_void_p(address), ctypes.byref(symbol)) or not symbol.file:
            return ""
        library = os.path.basename(symbol.file.decode(errors="replace"))
        return "" if library.startswith(RUNTIME) else "%s+0x%x" % (library, address - symbol.base)

    def handle(number: int, info: int, context: int) -> None:
        try:
            signal.alarm(5)  # a corrupt heap can deadlock this handler
            note(signal=number)
            counter = word(context + counter_at)
            overflow = number == signal.SIGSEGV and abs(word(info + 16) - word(context + stack_at)) < 65536
            stack = list(frames[: libc.backtrace(frames, DEPTH)])
            stack = stack[stack.index(counter) :] if counter in stack else [counter]
            if overflow:  # the faulting instruction is chance; the calls that recur are not
                stack = sorted(at for at, count in collections.Counter(stack).items() if count > 3)
            sites = [site for site in map(place, stack) if site]
            note(overflow=overflow, sites=sites if overflow else sites[:1])
        finally:
            os.kill(os.getpid(), number)

    callback = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)(handle)
    room = ctypes.create_string_buffer(1 << 20)
    _alive.extend([callback, room])
    libc.sigaltstack(ctypes.byref(Stack(ctypes.addressof(room), 0, len(room))), None)
    action = Action(handler=ctypes.cast(callback, ctypes.c_void_p), flags=SA_SIGINFO | SA_ONSTACK | SA_RESETHAND)
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT):
        libc.sigaction(int(number), ctypes.byref(action), None)
