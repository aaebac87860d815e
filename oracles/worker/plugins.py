"""Load plugin libraries as trtexec does."""

import ctypes
import os


def load_plugin(path: str) -> None:
    """With lazy, local binding. ctypes.CDLL would demand every symbol at once."""
    if os.name == "nt":
        ctypes.CDLL(path, winmode=0)
        return
    system = ctypes.CDLL(None)
    system.dlopen.restype, system.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    if not system.dlopen(os.fsencode(path), os.RTLD_LAZY):
        raise OSError(os.fsdecode(system.dlerror()))
