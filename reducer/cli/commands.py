"""The options of `reduce`, `reduce check` and `reduce signature`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click

from oracles.errors import NotReproduced, UsageError
from oracles.flags import known_flags
from oracles.logs.text import plain
from reducer.cli.help import CONTEXT, Command, Option
from reducer.logs import signature
from reducer.report.escape import printable
from reducer.settings import BUILDERS, CONCESSIONS, Settings, in_seconds, split_devices, split_kinds, split_options

INTERRUPTED = 130
NO_FIX = 4
USAGE = """For an ONNX model that breaks TensorRT. It does three jobs:

\b
  reduce MODEL [FLAGS]            shrink it to the least that fails alike
  reduce MODEL [FLAGS] --fix      find an equivalent model that builds
  reduce MODEL [FLAGS] --compare  it builds: find why its results are wrong

\b
It builds with TensorRT's Python API, or as you did:
  reduce -- trtexec --onnx=model.onnx --int8
  reduce MODEL --match TEXT -- ./program {}    where {} is the candidate
  reduce [MODEL] --log FILE                    with a log's failure and flags

\b
Two further commands, each with its own --help:
  reduce check ORIGINAL OTHER     judge a model that you changed yourself
  reduce signature FILE           name the root failure in a log

\b
FLAGS are trtexec's build flags, written --flag=value, such as --fp16, --int8,
--calib=FILE or --plugins=FILE. The shapes of dynamic inputs:
  --minShapes=x:1x3x32,y:1 --optShapes=x:4x3x64,y:1 --maxShapes=x:8x3x128,y:1
  --shapes=x:4x3x64    one shape for all three
  --profile=N          the shape flags after it are those of profile N
"""
EXIT_STATUSES = """\b
Exit status:
    0  reduced, and with --fix also fixed
    1  the model does not fail as asked; with --compare, it is right
    2  bad usage or input
    3  no working builder or machine
    4  reduced, but no fix was found (a split counts with --allow split)
    5  the engine of --loadEngine is wrong, and a new one is not
   70  a fault of reduce itself
  130  interrupted
"""
of_the_failure = partial(click.option, cls=Option, heading="Which failure to reduce")
of_reducing = partial(click.option, cls=Option, heading="Reducing")
of_fixing = partial(click.option, cls=Option, heading="Fixing")
of_comparing = partial(click.option, cls=Option, heading="Comparing")
of_the_builder = partial(click.option, cls=Option, heading="The builder")
of_the_run = partial(click.option, cls=Option, heading="Time and machines")

# Those that `reduce check` has too.
INPUTS = of_comparing("--inputs", type=Path, metavar="FILE", help="Real input values: .npz, .npy or Polygraphy's JSON.")
BUILDER_OPTIONS = (
    of_the_builder("--builder", metavar="NAME", help=f"One of {', '.join(BUILDERS)}. Default: the first installed."),
    of_the_builder("--provider", default="cpu", metavar="NAME", help="onnxruntime's provider. Default: cpu."),
    of_the_builder("--provider-option", multiple=True, metavar="NAME=VALUE", help="Such as trt_fp16_enable=True."),
    of_the_builder("--python", metavar="COMMAND", help='Another interpreter: a path, or "ssh jetson python3".'),
    of_the_builder("--as", "model_as", metavar="NAME", help="The name under which your program reads the model."),
    of_the_builder(
        "--with", "with_files", multiple=True, metavar="PATH", help="A further file or folder that it needs."
    ),
    of_the_run("--timeout", metavar="TIME", help="Limit for one build. Needed to reduce a hang."),
    of_the_run("--max-memory", type=int, metavar="MIB", help="Memory cap for one build."),
)


def with_builder_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(BUILDER_OPTIONS):
        command = option(command)
    return command


class Call(NamedTuple):
    command: tuple[str, ...]  # what follows --
    started: float


@click.command(
    "reduce",
    cls=Command,
    help=USAGE,
    epilog=EXIT_STATUSES,
    context_settings={**CONTEXT, "ignore_unknown_options": True},
)
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[MODEL] [FLAGS] [-- COMMAND]")
@of_the_failure("--match", metavar="TEXT", help="The one with this text. Default: the root failure.")
@of_the_failure("--regex", metavar="PATTERN", help="The one that fits this regular expression.")
@of_the_failure("--exit-status", type=int, metavar="N", help="This exit status.")
@of_the_failure("--signal", metavar="NAME", help="This signal, such as SIGSEGV.")
@of_the_failure("--log", type=Path, metavar="FILE", help="The one in this pasted log, with its flags.")
@of_the_failure("--all", "all_failures", is_flag=True, help="Every one, each with its nodes and a repro.")
@of_reducing("-o", "--output", type=Path, metavar="DIR", help="Where to write. Default: <stem>-reduced.")
@of_reducing("--keep-io", is_flag=True, help="Keep the model's inputs and outputs.")
@of_reducing("--keep-names", is_flag=True, help="Do not replace names.")
@of_reducing("--keep-weights", is_flag=True, help="Do not replace the values of weights.")
@of_reducing(
    "--also-on",
    multiple=True,
    metavar="RELEASE...",
    help="Build the result and your model there too: an interpreter, or a pip requirement to install, "
    "such as tensorrt-rtx==1.5.0.114.",
)
@of_fixing(
    "--fix", is_flag=True, help="Write a model that builds to DIR/fixed, or else the model in parts to DIR/split."
)
@of_fixing("--allow", multiple=True, metavar="KIND,...", help=f"What a fix may give up: {', '.join(CONCESSIONS)}.")
@of_comparing("--compare", is_flag=True, help="Run the model, and reduce a result that differs from onnxruntime's.")
@INPUTS
@of_comparing("--loadEngine", "load_engine", type=Path, metavar="FILE", help="First compare this engine of yours.")
@of_comparing("--rtol", type=float, metavar="R", help="Relative tolerance. Default: by precision.")
@of_comparing("--atol", type=float, metavar="A", help="Absolute tolerance. Default: by precision.")
@with_builder_options
@of_the_run("--budget", metavar="TIME", help="Limit for the whole run. A TIME is seconds, or such as 90s, 4m or 2h.")
@of_the_run("--repeat", type=int, metavar="N", help="Build each model up to N times, for a rare failure.")
@of_the_run("-j", "--jobs", type=int, metavar="N", help="Builds at once. Default: 1 for each device or worker.")
@of_the_run("--devices", default="", metavar="0,1,...", help="Give each of these GPUs one worker.")
@of_the_run("--scheduler", metavar="ADDRESS", help="Build on this Dask cluster.")
@click.option("--debug", is_flag=True, help="Log each candidate, sum up each pass, and show tracebacks.")
@click.version_option(package_name="trt-reduce")
@click.pass_obj
def reduce_command(call: Call, /, words: tuple[str, ...], devices: str, debug: bool, **options: Any) -> int:
    # These bring in ONNX, which `--help` and `signature` do without.
    from reducer.pipeline import run_pipeline
    from reducer.report.debug import Debugging
    from reducer.report.terminal import Terminal

    models, flags = _models_and_flags(words, 1)
    gpus = split_devices(devices)
    options["allow"] = split_kinds(options["allow"])
    options["budget"] = in_seconds("--budget", options["budget"])
    settings = Settings(flags=flags, command=call.command, devices=gpus, output_by_name=True, **_read(options))
    terminal = Terminal()
    display = Debugging(terminal) if debug else terminal
    result = run_pipeline(models[0] if models else None, settings, display, call.started)
    terminal.next_steps(result._report, result.folder)
    for part in (result, *result.others):
        terminal.summary(part._report, part.folder)
    terminal.inventory(result._report)
    terminal.fix(result._report, result.folder)
    terminal.inherited(result._inherited, result.folder)
    if result.interrupted:
        return INTERRUPTED
    return NO_FIX if result._report.fix and not result._report.fix.is_way_out else 0


@click.command("check", cls=Command, context_settings={**CONTEXT, "ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="ORIGINAL OTHER [FLAGS] [-- COMMAND]")
@INPUTS
@with_builder_options
@click.option("--json", "as_json", is_flag=True, help="Print only the result, as JSON.")
@click.option("--debug", is_flag=True, help="Show tracebacks.")
@click.pass_obj
def check_command(call: Call, /, words: tuple[str, ...], as_json: bool, debug: bool, **options: Any) -> int:
    """Judge a model that you changed or exported again, as --fix judges its own: build OTHER, compare it with
    ORIGINAL, and measure what it costs. No file is written.

    Exit status: 0 it builds and computes the same, 1 it does not, 2 bad usage or input, 3 no working builder.
    """
    from reducer.pipeline import run_check
    from reducer.report.display import Display
    from reducer.report.terminal import Terminal

    models, flags = _models_and_flags(words, 2)
    if len(models) != 2:
        raise UsageError("check needs two models: `reduce check original.onnx mine.onnx`")
    settings, terminal = Settings(flags=flags, command=call.command, check=True, **_read(options)), Terminal()
    report = run_check(models[0], models[1], settings, Display() if as_json else terminal, call.started)
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=1))
    else:
        terminal.check(report)
    return 0 if report.passed else 1


def _read(options: dict[str, Any]) -> dict[str, Any]:
    """With the builder's options as Settings takes them."""
    options["provider_options"] = split_options(options.pop("provider_option"))
    return {**options, "timeout": in_seconds("--timeout", options["timeout"])}


def _models_and_flags(words: Sequence[str], most: int) -> tuple[list[str], tuple[str, ...]]:
    """A further word that is no flag is refused as an unknown one."""
    places = [at for at, word in enumerate(words) if not plain(word).startswith("-")]
    flags = tuple(word for at, word in enumerate(words) if at not in places[:most])
    if len(places) > most:
        known_flags(map(plain, flags))
    return [words[at] for at in places[:most]], flags


@click.command("signature", context_settings=CONTEXT)
@click.argument("file", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print the signature as JSON.")
def signature_command(file: Path, as_json: bool) -> int:
    """Name the root failure in a log or a forum post. - is standard input."""
    failure = signature(file)
    if failure is None:
        raise NotReproduced(f"no failure was found in {'the input' if str(file) == '-' else file}")
    fields = failure.to_json()
    if as_json:
        click.echo(json.dumps(fields, indent=1))
    else:
        shown = {**fields, "nodes": ", ".join(failure.nodes)}
        click.echo("\n".join(f"{name + ':':10}{printable(value)}" for name, value in shown.items() if value))
    return 0


def _spread(words: Sequence[str]) -> list[str]:
    """`--also-on A B` as `--also-on A --also-on B`, since click has no options of open length."""
    spread: list[str] = []
    for word in words:
        if spread[-2:-1] == ["--also-on"] and not word.startswith("-") and not word.endswith(".onnx"):
            spread.append("--also-on")
        spread.append(plain(word) if word[:1] in "—–" else word)
    return spread


def dispatch(words: list[str], started: float) -> int:
    """Returns the exit status."""
    end = words.index("--") if "--" in words else len(words)
    try:
        if words[:1] == ["signature"]:
            return int(signature_command.main(words[1:], "reduce signature", standalone_mode=False))
        if words[end:] == ["--"]:
            raise UsageError("there is no command after --")
        call = Call(tuple(words[end + 1 :]), started)
        if words[:1] == ["check"]:
            return int(check_command.main(_spread(words[1:end]), "reduce check", standalone_mode=False, obj=call))
        return int(reduce_command.main(_spread(words[:end]), "reduce", standalone_mode=False, obj=call))
    except click.ClickException as error:
        raise UsageError(error.format_message()) from None
    except click.Abort:
        raise KeyboardInterrupt from None
