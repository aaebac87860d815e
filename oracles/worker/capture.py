"""A job's output, in bounded memory, watched for landmarks as it arrives."""

import os
import threading
import time
from typing import Any, Dict, List

from .task import JOB_ENDED
from .trail import Trail

KEPT_BYTES = 256 * 1024  # of each of the start, the errors in the middle, and the end of the output
LONGEST_LINE = 4096
LONGEST_LANDMARK = 256
ERROR_WORDS = (b"error", b"fail", b"assert", b"exception", b"[e]", b"[f]", b"[!]")


def lines_with(block: bytes, words: List[bytes]) -> bytes:
    """The lines that hold one of these lower-case words. Plain searches are far faster than a pattern."""
    lower = block.lower()
    ends: Dict[int, int] = {}
    for word in words:
        at = lower.find(word)
        while at >= 0:
            end = lower.find(b"\n", at) + 1 or len(lower)
            ends[lower.rfind(b"\n", 0, at) + 1] = end
            at = lower.find(word, end)
    return b"".join(block[start : min(end, start + LONGEST_LINE)] for start, end in sorted(ends.items()))


class Capture:
    def __init__(self, pipe: int, wanted: str, landmarks: Dict[str, Any]) -> None:
        """Lines with `wanted` survive clipping."""
        self.head, self.middle, self.tail = bytearray(), bytearray(), bytearray()
        self.clipped = False
        self.job_ended = False  # and its process lives on
        self.ended_at = 0.0
        self.patience = 2  # seconds
        self.words = list(ERROR_WORDS) + ([wanted.encode().lower()] if wanted else [])
        self.trail = Trail(landmarks)
        self.thread = threading.Thread(target=self.drain, args=(pipe,), daemon=True)
        self.thread.start()

    def drain(self, pipe: int) -> None:
        before = b""
        for chunk in iter(lambda: os.read(pipe, 65536), b""):
            self.keep(chunk)
            recent = before + chunk
            self.trail.hear(recent.decode("latin-1"))
            before = recent[-LONGEST_LANDMARK:]
            if JOB_ENDED in recent:
                self.ended_at, self.job_ended = time.monotonic(), True
                break
        os.close(pipe)

    def keep(self, chunk: bytes) -> None:
        (self.head if len(self.head) < KEPT_BYTES else self.tail).extend(chunk)
        if len(self.tail) > 2 * KEPT_BYTES:
            end = self.tail.rfind(b"\n", 0, KEPT_BYTES) + 1 or KEPT_BYTES
            self.middle += lines_with(bytes(self.tail[:end]), self.words)
            del self.tail[:end], self.middle[:-KEPT_BYTES]
            self.clipped = True

    def wait(self, seconds: float) -> None:
        """Returns sooner once the output ends."""
        if self.thread.is_alive():
            self.thread.join(seconds)
        else:  # a command may close its output and go on
            time.sleep(seconds / 4)

    def finish(self) -> None:
        """Read what is left. A process that escaped being killed may hold the pipe open."""
        self.thread.join(self.patience)
        self.patience = 0

    def text(self) -> str:
        self.finish()
        gap = b"\n[lines left out]\n" if self.clipped else b""
        return (self.head + gap + self.middle + self.tail).replace(JOB_ENDED, b"").decode("utf-8", "replace")
