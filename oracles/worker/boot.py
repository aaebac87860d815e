"""The first code that a new interpreter runs: it unpacks this package into a temporary folder, and serves."""

import importlib
import os
import shutil
import sys
import tempfile
import traceback
from typing import Dict

PACKAGE = "reduce_worker"
READY = b"reduce-host-ready"


def boot(sources: Dict[str, str]) -> None:
    root = ""
    try:
        root = tempfile.mkdtemp(prefix="reduce-")
        os.makedirs(os.path.join(root, "code", PACKAGE))
        for name, source in sources.items():
            with open(os.path.join(root, "code", PACKAGE, name), "w", encoding="utf-8") as file:
                file.write(source)
        # The current folder must not shadow the builder.
        sys.path[:] = [os.path.join(root, "code")] + [entry for entry in sys.path if entry]
        host = importlib.import_module(PACKAGE + ".host")
        os.write(1, READY + b"\n")
        host.Host(root).serve()
    except Exception:
        traceback.print_exc()
    finally:
        shutil.rmtree(root, ignore_errors=True)
        os._exit(0)
