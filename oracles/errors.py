"""The ways a run ends without a result, each with its exit status."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class ReduceError(Exception):
    """Base of every error that is raised on purpose. Its message is meant for the user."""

    exit_status = 2


class NotReproduced(ReduceError):
    """The original model does not fail as asked."""

    exit_status = 1


class EngineIsWrong(NotReproduced):
    """The user's own engine is wrong, and none that is built from the model now."""

    exit_status = 5


class UsageError(ReduceError):
    """A flag, a file or a model cannot be used."""

    exit_status = 2


class MachineError(ReduceError):
    """There is no working builder, or the machine is at fault."""

    exit_status = 3


class Cancelled(Exception):
    """A job was abandoned, and its process killed, before it ended."""


@contextmanager
def faults_of_the_disk() -> Iterator[None]:
    """A full or failing disk is the machine's fault."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM, errno.EROFS):
            raise
        raise MachineError(f"{error.strerror}; what was written last is intact, and the same command resumes") from None
