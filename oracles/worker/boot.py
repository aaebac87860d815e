"""The first code that a new interpreter runs: it unpacks this package into a temporary folder, and serves."""

import importlib
import json
import os
import shutil
import sys
import tempfile
import traceback

PACKAGE = "reduce_worker"
READY = b"reduce-host-ready"


def boot(size: int) -> None:
    """The package follows once this has said that it is ready, as `size` bytes of JSON."""
    root = ""
    try:
        os.write(1, READY + b"\n")
        received = b""
        while len(received) < size:
            received += os.read(0, size - len(received)) or sys.exit()
        root = tempfile.mkdtemp(prefix="reduce-")
        os.makedirs(os.path.join(root, "code", PACKAGE))
        for name, source in json.loads(received.decode()).items():
            with open(os.path.join(root, "code", PACKAGE, name), "w", encoding="utf-8") as file:
                file.write(source)
        # The current folder must not shadow the builder.
        sys.path[:] = [os.path.join(root, "code")] + [entry for entry in sys.path if entry]
        importlib.import_module(PACKAGE + ".host").Host(root).serve()
    except Exception:
        traceback.print_exc()
    finally:
        shutil.rmtree(root, ignore_errors=True)
        os._exit(0)
