"""Run by an interpreter as `python -c SOURCE MODULE...`, to learn where its builders are without importing them."""

import json
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Dict, List, Optional


def origins(modules: List[str]) -> Dict[str, str]:
    """The file of each that is installed. A mere folder of that name has none."""
    specs: Dict[str, Optional[ModuleSpec]] = {name: find_spec(name) for name in modules}
    return {name: spec.origin for name, spec in specs.items() if spec and spec.origin and spec.has_location}


if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if entry]  # less the current folder
    print(json.dumps(origins(sys.argv[1:])))
