"""Export models that fail to build, try `reduce --fix` and its peers on them, and judge the results."""

import argparse
import itertools
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from benchmarks.zoo.builder import MODULES, BrokenBuilder, Builder
from benchmarks.zoo.case import cases_in
from benchmarks.zoo.collect import Batch, copied, exported
from benchmarks.zoo.judge.verdict import Verdict
from benchmarks.zoo.scoreboard import Scoreboard
from benchmarks.zoo.sources import SOURCES
from benchmarks.zoo.trial import REDUCE, TOOLS, Trial

RECIPES_FOR_EACH_CASE = 200  # after so many, the sources have run dry


def batch_folder(text: str) -> Path:
    if not cases_in(Path(text)):
        raise argparse.ArgumentTypeError(f"{text} holds no case; give a folder that `collect` or `export` wrote")
    return Path(text)


def names_in(text: str) -> list[str]:
    """Of a batch's cases, or those that a file lists."""
    if Path(text).is_file():
        return Path(text).read_text("utf-8-sig").lower().split()
    return [case.recipe.name.lower() for case in cases_in(batch_folder(text))]


def collect(options: argparse.Namespace) -> int:
    builder = Builder.find(options.builder) if options.command == "collect" else None
    used = frozenset(name for earlier in options.after for name in earlier)
    if options.jobs > 1 and not options.exports:
        sys.exit("-j needs --from, since models are exported one at a time")
    if options.exports:
        candidates = copied(options.exports)
    else:
        endless = exported(options.seed, options.sources or list(SOURCES))
        candidates = itertools.islice(endless, RECIPES_FOR_EACH_CASE * options.size)
    is_mixed = not options.sources and not options.exports
    batch = Batch(options.batch.resolve(), options.size, builder, used, is_mixed, options.level, options.jobs)
    kept = batch.fill(candidates)
    print(f"{options.batch} holds {len(kept)} of {options.size} cases")
    return int(len(kept) < options.size)


def try_batch(options: argparse.Namespace) -> int:
    cases = {case.recipe.name: case for case in cases_in(options.batch)}
    if unknown := set(options.only or ()) - set(cases):
        sys.exit(f"{options.batch} has no case called {', '.join(sorted(unknown))}")
    builder = Builder.find(options.builder)
    if any(case.release != builder.release for case in cases.values()):
        sys.exit(
            f"{options.batch} was not collected with {builder.release}, on which its models may build. "
            f"Run `collect NEW --from {options.batch}` first, or choose another --builder."
        )
    board = Scoreboard(options.out)
    pairs = itertools.product(options.only or cases, options.tools)
    trials = [Trial(cases[name], tool, builder, options.out.resolve(), options.budget) for name, tool in pairs]
    with ProcessPoolExecutor(options.jobs) as pool:  # not threads, since the judge forks
        running = {pool.submit(x.outcome): x for x in trials if options.judge_again or not board.has(x)}
        for done in as_completed(running):
            trial, outcome = running[done], done.result()
            board.record(trial, outcome)
            title = f"{trial.case.recipe.name}, {trial.tool}, {outcome.seconds:.0f} s"
            print(f"{title}: {outcome.verdict.value}. {outcome.why}", flush=True)
    print(board.totals())
    return int(board.verdicts(REDUCE)[Verdict.WRONG] > 0)


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    collecting = commands.add_parser("collect", help="fill a batch with models that fail on the builder at hand")
    exporting = commands.add_parser("export", help="only export, for `collect --from` on another machine")
    for command in (collecting, exporting):
        command.set_defaults(act=collect, exports=[], level=None, jobs=1)
        command.add_argument("batch", type=Path)
        command.add_argument("--seed", type=int, default=1)
        command.add_argument("--size", type=int, default=25)
        command.add_argument("--sources", nargs="+", choices=list(SOURCES))
        command.add_argument(
            "--after", nargs="+", type=names_in, default=[], metavar="BATCH", help="earlier ones, or files of names"
        )
    collecting.add_argument(
        "--from", dest="exports", nargs="+", type=batch_folder, metavar="FOLDER", help="choose among these exports"
    )
    collecting.add_argument("--level", type=int, choices=range(6), help="the builder's optimization level")
    collecting.add_argument("-j", "--jobs", type=int, default=1, help="builds at once, with --from")
    trying = commands.add_parser("try", help="run `reduce --fix` and the peers on a batch, and judge them")
    trying.set_defaults(act=try_batch)
    trying.add_argument("batch", type=batch_folder)
    trying.add_argument("out", type=Path, help="a new folder for each try")
    trying.add_argument("--only", nargs="+", metavar="CASE")
    trying.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    trying.add_argument("--budget", type=float, default=300, metavar="SECONDS", help="of `reduce`, for each case")
    trying.add_argument("-j", "--jobs", type=int, default=1, help="cases at once")
    trying.add_argument("--judge-again", action="store_true", help="also judge what has a verdict already")
    for command in (collecting, trying):
        command.add_argument("--builder", choices=MODULES, help="default: the first installed")
    return parser


def main() -> int:
    options = command_line().parse_args()
    try:
        return options.act(options)
    except BrokenBuilder as error:
        sys.exit(str(error))


if __name__ == "__main__":
    sys.exit(main())
