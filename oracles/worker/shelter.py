"""Let a copy of the process meet a crash that is already known, so that the process need not start again.

A copy cannot use CUDA, so its crash counts only where a whole process had the same.
"""

import os
import signal
import sys
import tempfile
from typing import Any, Callable, Dict

from . import processes
from .task import Task, flush, read_notes

CRASH_FACTS = ("signal", "sites", "overflow")
LONGEST_TRY = 60  # seconds; the copy of a process with threads may wait for a lock that nobody holds


def crash_in(notes: Dict[str, Any]) -> Dict[str, Any]:
    """What tells one crash from another. Empty if there was none."""
    return {name: notes[name] for name in CRASH_FACTS if name in notes}


def exit_if_it_crashes(task: Task, work: Callable[[], Any]) -> None:
    """End the task as a known crash would, with its output and status. After any other ending, nothing is left."""
    with tempfile.NamedTemporaryFile() as notes, tempfile.TemporaryFile() as output:
        flush()
        copy = os.fork()
        if copy == 0:
            try:
                processes.die_with_parent()
                signal.alarm(LONGEST_TRY)
                task.notes_file = notes.name
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                work()
            finally:
                os._exit(0)  # the process itself does the work next, and meets whatever was raised here
        os.waitpid(copy, 0)
        crash = crash_in(read_notes(notes.name))
        if crash in task.parser_crashes:
            output.seek(0)
            sys.stderr.buffer.write(output.read())
            task.note(**crash)
            sys.exit(-crash["signal"])
