"""The options of `reduce`, `reduce check` and `reduce signature`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from oracles.errors import NotReproduced, UsageError
from oracles.flags import known_flags
from oracles.logs.text import plain
from reducer.logs import signature
from reducer.report.escape import printable
from reducer.settings import BUILDERS, CONCESSIONS, Settings, split_devices, split_kinds, split_options

INTERRUPTED = 130
NO_FIX = 4
HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
USAGE = """Shrink an ONNX model that breaks TensorRT to the smallest one with the same failure.

\b
  reduce model.onnx --match TEXT [trtexec's build flags]   build with TensorRT's Python API
  reduce -- trtexec --onnx=model.onnx --int8               or run your failing command
  reduce model.onnx --match TEXT -- ./program {}           {} is the candidate
  reduce [model.onnx] --log FILE                           take the failure and flags from a log
  reduce model.onnx --fix ...                              also find an equivalent model that builds, or split it
  reduce model.onnx --compare [--inputs FILE] ...          the model builds, but runs wrongly
  reduce check original.onnx mine.onnx [build flags]       judge a model that you changed yourself
  reduce signature FILE [--json]                           name the root failure in a log

\b
Build flags are trtexec's, written --flag=value. The shapes of dynamic inputs:
  --minShapes=x:1x3x32,y:1 --optShapes=x:4x3x64,y:1 --maxShapes=x:8x3x128,y:1
  --shapes=x:4x3x64        one shape for all three
  --profile=N              the shape flags after it are those of profile N
Others include --fp16, --int8, --calib=FILE, --memPoolSize=workspace:512 and --plugins=FILE.

Exit status: 0 reduced, 1 the model does not fail as asked, 2 bad usage or input, 3 no working builder or
machine, 4 reduced but --fix found no fix (a split counts with --allow split), 130 interrupted.
"""


# Those that `reduce check` has too.
BUILDER_OPTIONS = (
    click.option("--inputs", type=Path, metavar="FILE", help="Real input values: .npz, .npy or Polygraphy's JSON."),
    click.option("--builder", metavar="NAME", help=f"One of {', '.join(BUILDERS)}. Default: the first installed."),
    click.option("--provider", default="cpu", metavar="NAME", help="onnxruntime's execution provider. Default: cpu."),
    click.option("--provider-option", multiple=True, metavar="NAME=VALUE", help="Such as trt_fp16_enable=True."),
    click.option(
        "--python", metavar="COMMAND", help='Build under another interpreter: a path, or "ssh jetson python3".'
    ),
    click.option("--as", "model_as", metavar="NAME", help="The fixed file name that your program reads."),
    click.option("--with", "with_files", multiple=True, metavar="PATH", help="A further file or folder that it needs."),
    click.option("--timeout", type=float, metavar="SECONDS", help="Limit for one build. Needed to reduce a hang."),
    click.option("--max-memory", type=int, metavar="MIB", help="Memory cap for one build."),
)


def with_builder_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(BUILDER_OPTIONS):
        command = option(command)
    return command


class Call(NamedTuple):
    command: tuple[str, ...]  # what follows --
    started: float


@click.command("reduce", help=USAGE, context_settings={**HELP, "ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[MODEL] [BUILD FLAGS] [-- COMMAND]")
@click.option("--match", metavar="TEXT", help="Select the failure with this text. Default: the root failure.")
@click.option("--regex", metavar="PATTERN", help="Select it by a regular expression.")
@click.option("--exit-status", type=int, metavar="N", help="The failure is this exit status.")
@click.option("--signal", metavar="NAME", help="The failure is this signal, such as SIGSEGV.")
@click.option("--log", type=Path, metavar="FILE", help="Take the failure and the flags from a pasted log.")
@click.option("-o", "--output", type=Path, metavar="DIR", help="Where to write. Default: <stem>-reduced.")
@click.option(
    "--fix", is_flag=True, help="Also find an equivalent model that builds, or else split it: DIR/fixed, DIR/split."
)
@click.option("--allow", multiple=True, metavar="KIND,...", help=f"What a fix may give up: {', '.join(CONCESSIONS)}.")
@click.option("--compare", is_flag=True, help="Run the model, and reduce a result that differs from onnxruntime's.")
@click.option("--rtol", type=float, metavar="R", help="Relative tolerance of --compare. Default: by precision.")
@click.option("--atol", type=float, metavar="A", help="Absolute tolerance of --compare. Default: by precision.")
@with_builder_options
@click.option("--keep-io", is_flag=True, help="Keep the model's inputs and outputs.")
@click.option("--keep-names", is_flag=True, help="Do not replace names.")
@click.option("--keep-weights", is_flag=True, help="Do not replace the values of weights.")
@click.option("--all", "all_failures", is_flag=True, help="List every failure with its nodes, and give each a repro.")
@click.option("--also-on", multiple=True, metavar="PYTHON...", help="Build the result under these interpreters too.")
@click.option("--budget", type=float, metavar="SECONDS", help="Limit for the whole run.")
@click.option("--repeat", type=int, metavar="N", help="Build each model up to N times, for a rare failure.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Builds at once. Default: 1, or one per device or worker.")
@click.option("--devices", default="", metavar="0,1,...", help="Give each of these GPUs one worker.")
@click.option("--scheduler", metavar="ADDRESS", help="Build on this Dask cluster.")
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
    options["provider_options"] = split_options(options.pop("provider_option"))
    settings = Settings(flags=flags, command=call.command, devices=gpus, output_by_name=True, **options)
    terminal = Terminal()
    display = Debugging(terminal) if debug else terminal
    result = run_pipeline(models[0] if models else None, settings, display, call.started)
    for part in (result, *result.others):
        terminal.summary(part._report, part.folder)
    terminal.inventory(result._report)
    terminal.fix(result._report, result.folder)
    if result.interrupted:
        return INTERRUPTED
    return NO_FIX if result._report.fix and not result._report.fix.is_way_out else 0


@click.command("check", context_settings={**HELP, "ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="ORIGINAL OTHER [BUILD FLAGS] [-- COMMAND]")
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
    options["provider_options"] = split_options(options.pop("provider_option"))
    settings, terminal = Settings(flags=flags, command=call.command, check=True, **options), Terminal()
    report = run_check(models[0], models[1], settings, Display() if as_json else terminal, call.started)
    if as_json:
        click.echo(json.dumps(report.to_json(), indent=1))
    else:
        terminal.check(report)
    return 0 if report.passed else 1


def _models_and_flags(words: Sequence[str], most: int) -> tuple[list[str], tuple[str, ...]]:
    """A further word that is no flag is refused as an unknown one."""
    places = [at for at, word in enumerate(words) if not plain(word).startswith("-")]
    flags = tuple(word for at, word in enumerate(words) if at not in places[:most])
    if len(places) > most:
        known_flags(map(plain, flags))
    return [words[at] for at in places[:most]], flags


@click.command("signature", context_settings=HELP)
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
