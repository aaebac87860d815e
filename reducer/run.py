"""The flow of a run: load, reproduce, reduce, confirm, report."""

import errno
from contextlib import ExitStack, suppress
from typing import Any

from oracles.errors import MachineError
from reducer.explore import further_failures
from reducer.folder import JOURNAL
from reducer.reduction import Reduction
from reducer.report.display import Display
from reducer.reproduce import reproduce
from reducer.result import Result
from reducer.settings import Settings
from reducer.workshop import Workshop, open_workshop


def run(model: Any, settings: Settings, display: Display, started: float) -> Result:
    try:
        with ExitStack() as stack:
            stack.callback(display.close)
            shop = open_workshop(model, settings, display, started, stack)
            failing = reproduce(shop)
            _take_over_folder(shop)
            done = [Reduction(shop, failing)]
            done[0].run()
            if settings.all_failures and not done[0].summary.interrupted:
                _reduce_the_rest(shop, done)
            return _result(shop, done)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM, errno.EROFS):
            raise
        raise MachineError(f"{error.strerror}; what was written last is intact, and the same command resumes") from None


def _take_over_folder(shop: Workshop) -> None:
    """Only now that there is something to reduce do an earlier run's results go."""
    if shop.journal.resumed:
        shop.display.note("resuming from the journal")
    shop.journal.begin(shop.folder.write)
    keep = (JOURNAL, shop.store_name, "model.onnx", "report.json")
    shop.folder.remove([name for name in shop.folder.files if name not in keep])


def _reduce_the_rest(shop: Workshop, done: list[Reduction]) -> None:
    with suppress(KeyboardInterrupt):
        for reduction in further_failures(shop, done[0]):
            done.append(reduction)
            reduction.run()
            if reduction.summary.interrupted:
                break
        else:
            return
    done[0].summary.interrupted = True


def _result(shop: Workshop, done: list[Reduction]) -> Result:
    path = shop.folder.path
    others = tuple(
        Result(path / one.subfolder, one.summary, tuple(one.written), (), shop.temporary) for one in done[1:]
    )
    files = tuple(
        name for name in shop.folder.files if name != JOURNAL and (name != shop.store_name or shop.weights_in_use)
    )
    return Result(path, done[0].summary, files, others, shop.temporary)
