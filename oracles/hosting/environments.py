"""A cached environment of its own for a release of TensorRT that is named by a pip requirement."""

import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
import uv
from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement

from oracles.errors import UsageError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

READY = "ready"  # the file that is written last
MEGABYTE = 10**6


def requirement_in(text: str) -> Requirement | None:
    """None for all that names no package of TensorRT's, as the path of an interpreter does."""
    if os.path.isfile(text) or not text.strip().lower().startswith("tensorrt"):
        return None
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        if re.search(r"[/\\]", text):
            return None
        reason = str(error).splitlines()[0]
        raise UsageError(f"--also-on {text}: {reason}; write it like tensorrt-rtx==1.5.0.114") from None


def interpreter_with(requirement: Requirement, note: Callable[[str], None]) -> str:
    """One that names an exact release needs the network only the first time."""
    is_exact = requirement.url or any(one.operator == "==" and "*" not in one.version for one in requirement.specifier)
    lock = "" if is_exact else _resolved(requirement)
    folder = _folder(requirement, lock)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--also-on {requirement}: cannot write to {folder.parent}: {error.strerror}") from None
    with FileLock(f"{folder}.lock"):
        if not ((folder / READY).exists() and python.exists()):
            lock = lock or _resolved(requirement)
            note(f"installing {requirement} into {folder}: {_download_in_words(lock)}")
            _uv(requirement, "venv", "--clear", "--python", sys.executable, str(folder))
            (folder / "pylock.toml").write_text(lock, "utf-8")
            _uv(requirement, "pip", "install", "--python", str(python), "-r", str(folder / "pylock.toml"))
            (folder / READY).touch()
    return str(python)


def _folder(requirement: Requirement, lock: str) -> Path:
    """For each set of releases and each Python. Without a `lock`, the requirement itself tells the release."""
    releases = [(one["name"], one.get("version")) for one in _packages(lock)] or str(requirement).lower()
    digest = hashlib.sha256(repr((releases, sys.base_prefix, sys.version)).encode()).hexdigest()[:12]
    name = re.sub(r"[^a-z0-9.]+", "-", f"{requirement.name}{requirement.specifier}".lower())
    return platformdirs.user_cache_path("trt-reduce", appauthor=False) / "releases" / f"{name}-{digest}"


def _resolved(requirement: Requirement) -> str:
    words = "pip", "compile", "-", "--python", sys.executable, "--format", "pylock.toml", "--no-header"
    return _uv(requirement, *words, given=str(requirement))


def _packages(lock: str) -> list[dict[str, Any]]:
    return list(tomllib.loads(lock).get("packages", []))


def _download_in_words(lock: str) -> str:
    files = [one["wheels"][0] if one.get("wheels") else one.get("sdist", {}) for one in _packages(lock)]
    size = sum(file.get("size", 0) for file in files) / MEGABYTE
    told = (
        f"a download of {size:,.0f} MB" if all("size" in file for file in files) else "the index tells no size for it"
    )
    # NVIDIA publishes the libraries of classic TensorRT as a stub, which fetches them as it is built.
    stubs = [one["name"] for one in _packages(lock) if one["name"].endswith("libs") and not one.get("wheels")]
    return told + (f", and {stubs[0]} fetches its libraries from NVIDIA, which may be gigabytes" if stubs else "")


def _uv(requirement: Requirement, *words: str, given: str = "") -> str:
    command = [uv.find_uv_bin(), "--quiet", "--no-python-downloads", "--color=never", *words]
    done = subprocess.run(command, input=given, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise UsageError(f"--also-on {requirement} cannot be installed: {' '.join(done.stderr.split())[-600:]}")
    return done.stdout
