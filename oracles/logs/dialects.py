"""The grammar of TensorRT's logs, from release 5 to 11 and RTX, as tables."""

import re
from dataclasses import dataclass

SOURCE = r"[\w.+-]{1,80}\.(?:cpp|cc|cu|cuh|hpp|h|c)"
FILE = rf"(?<![\w.+-])(?P<file>{SOURCE})"

# What loggers put before a message: times, tags, levels and error numbers, in any order.
PREFIX = re.compile(
    r"""(?:\s*(?:
        \[(?!\d{1,2}\]\s|ONNXRuntimeError|[\w.]{1,80}\.(?:cpp|cu|h|hpp):)[^\[\]]{0,160}\]:?
      | [>|*]\s | ^[EWIV]\] | [EWIVF]:(?![\\/]) | [EWIF]\d{4}\s[\d:.]+\s+\d+\s[\w.]+:\d+\]
      | \d[\d:./,TZ+-]{4,32}(?=\s) | \d{1,2}: | -\s
      | Error\[\d+\]: | (?:TRT|TensorRT|root|(?-i:[A-Z]+_(?:ERROR|ARGUMENT|STATE|CONFIG|ALLOCATION|EXECUTION)));?:
      | (?:(?:INTERNAL\ )?ERROR|WARNING|INFO|VERBOSE|DEBUG|FATAL|CRITICAL)(?::|(?=\t|\s-\s))
    )){0,12}\s*""",
    re.VERBOSE | re.IGNORECASE,
)
LEVEL = re.compile(r"(?i:error|fatal|critical|warn|info|verbose|debug)|(?<![\w-])[EFWIVX!](?=[\]:]|\d{4}\s)")
LEVELS = {"e": "error", "f": "error", "c": "error", "!": "error", "w": "warning"}
FROM_TENSORRT = re.compile(r"TRT|TensorRT|Error\[\d+\]|\[\d{4}-[\d: -]+ERROR\]|\b\d{1,2}: ?$", re.IGNORECASE)

# A line with none of this cannot start a failure. Most of a verbose log ends here.
WORTH_READING = re.compile(
    r"rror|RROR|ail|ssert|xception|CHECK|bort|ault|dumped|terminate|Killed|memory|\[[EF!]\]|E:|E\]|E\d{4} "
    r"|FATAL|parsing node|In node|name:|Skipping|Could not|Cannot|Unable|upported|No space|段错误|已放弃"
    r"|Unnamed Layer|what\(\)|Illegal|SIG|free|malloc\(|corrupt"
)

# "[file.cpp::function::12] Error Code 2: Internal Error (" or "IBuilder::method: Error Code 4: ... ("
CODED = re.compile(
    rf"(?:\[{FILE}::(?P<function>[^\]]{{0,300}}?)::(?P<line>\d+)\]\s*)?"
    r"(?:Error Code:? \d+: (?P<category>[A-Za-z][A-Za-z ]{1,30}?)|Internal Error|API Usage Error)\s*(?:\(|$)"
)
GENERAL_CATEGORIES = (None, "Internal Error", "API Usage Error", "Myelin", "Miscellaneous")
# Newer releases end a message with its source, innermost first. Myelin may cut that short.
TRAILER = re.compile(rf"\sIn (?P<function>\S{{1,200}}) at \S{{0,300}}?{FILE}:(?P<line>\d+)")
CUT_TRAILER = re.compile(r"\sIn(?:\s\S*(?:\sat?(?:\s\S*)?)?)?$")
CUT_LENGTH = 480
MYELIN_SOURCE = re.compile(rf"\[{FILE}:(?:(?P<line>\d+): ?[^\]]{{0,80}}|[^\]:]{{1,80}}:(?P<late_line>\d+))\]\s*")
LEADING_SOURCE = re.compile(rf"^\S{{0,300}}?{FILE}:(?P<line>\d+):?\s")
SHAPE_INFERENCE = re.compile(r"(Error during shape inference of)\s(?:.*?= (\w+)\()?(?:.*?(Error is:.*?)(?:; \[|$))?")
PARSER_SOURCE = re.compile(rf"(?:{FILE})?:(?P<line>\d+) In function (?P<function>[\w:<>()]*[\w>)]):?\s*")


@dataclass(frozen=True)
class Dialect:
    """A way to word a failure. Its pattern may name `file`, `line`, `function`, `expression` and `detail`."""

    kind: str
    pattern: re.Pattern[str]


def _dialects(*rows: tuple[str, str]) -> tuple[Dialect, ...]:
    return tuple(Dialect(kind, re.compile(pattern)) for kind, pattern in rows)


# The first that fits a message wins.
DIALECTS = _dialects(
    # assert() in glibc, QNX and Visual C++, and an uncaught exception
    ("crash", rf"{FILE}:(?P<line>\d+): .{{0,600}}?Assertion [`'](?P<expression>.*)' failed"),
    (
        "crash",
        rf"In function (?P<function>\S+) -- \S*?{FILE}:(?P<line>\d+) (?P<expression>.*) -- assertion failed",
    ),
    ("crash", rf"Assertion failed: (?P<expression>.*), file .*?{FILE}, line (?P<line>\d+)"),
    ("crash", r"terminate called (?P<detail>.*)"),
    (
        "crash",
        r"^(?P<detail>(?:(?:free|malloc|munmap_chunk)\(\): |double free or corruption|corrupted (?:size|double)).*)",
    ),
    # The ONNX parser: its log, then its error objects
    ("parser-error", r"^\[\d{1,2}\] (?:Assertion failed: ?)?(?P<detail>.+)"),
    (
        "parser-error",
        r"In node -?\d+ (?:with name:.*? and operator: \S* )?\((?P<function>[\w:<>()]*)\): [A-Z_]+: "
        r"(?:Assertion failed: ?)?(?P<detail>.+)",
    ),
    # Myelin
    (
        "assertion",
        rf"{FILE}:(?P<line>\d+): D?CHECK(?:_[A-Z]+)?\((?P<expression>.*?)\) failed\.?(?P<detail>.*)",
    ),
    # Releases 5 to 7
    (
        "assertion",
        rf"{FILE} \((?P<line>\d+)\) - Assertion Error in (?P<function>.*?): -?\d+(?: \((?P<expression>.*)\))?",
    ),
    ("builder-error", rf"{FILE} \((?P<line>\d+)\) - (?P<detail>\w[\w ]{{0,30}} Error in .*)"),
    (
        "builder-error",
        rf"Parameter check failed at: \S*?{FILE}::(?P<function>.*?)::(?P<line>\d+), (?P<detail>.*)",
    ),
    ("assertion", r"Assertion failed: ?(?P<expression>.+)"),
    # Release 8 and later
    ("assertion", r"Assertion (?P<expression>.+?) failed\b\.?(?P<detail>.*)"),
    ("assertion", r"(?P<detail>Symbolic relation .* is always false.*)"),
    # Errors that are printed without a level
    ("builder-error", r"^(?P<detail>\(Unnamed Layer\* \d+\) \[\w+\]: .+)"),
    ("builder-error", r"(?P<detail>[Cc]ould not find any implementation for node.*)"),
    ("builder-error", r"\[ONNXRuntimeError\] : \d+ : (?P<detail>.*)"),
)

# How shells report a fatal signal, in English and in Chinese.
SHELL_SIGNALS = (
    (
        "SIGSEGV",
        re.compile(
            r"(?:^|\d\s+|: )(?:[Ss]egmentation fault|段错误)|signal 11: SIGSEGV|Windows fatal exception: access"
        ),
    ),
    ("SIGABRT", re.compile(r"(?:^|\d\s+|: )(?:Abort(?:ed)?|已放弃)\s*(?:$|[(（]|\s\s)")),
    ("SIGBUS", re.compile(r"(?:^|\d\s+|: )Bus error")),
    ("SIGFPE", re.compile(r"(?:^|\d\s+|: )Floating point exception")),
    ("SIGILL", re.compile(r"(?:^|\d\s+|: )Illegal instruction")),
)

# Faults of the machine, by what they have in common across releases.
ENVIRONMENT = tuple(
    (name, re.compile(pattern, re.IGNORECASE))
    for name, pattern in (
        (
            "memory",
            r"out of memory|OutOfMemory|Cuda Error in \S*: 2\b|ALLOC_FAILED|cudaErrorMemoryAllocation|^MemoryError"
            r"|Cannot allocate memory|GPU memory .{0,40}could not be allocated|^Killed\s*$|\d Killed\b",
        ),
        (
            "driver",
            r"cuda initialization failure|driver version is insufficient|no CUDA-capable device|fallen off the bus"
            r"|GPU is lost|busy or unavailable|uncorrectable ECC|unsupported display driver|driver/library version"
            r"|forward compatibility was attempted|cudaError(?:NoDevice|DevicesUnavailable)",
        ),
        (
            "library",
            r"unable to (?:load|open) library|cannot open shared object file|could not load library"
            r"|DLL load failed|^ModuleNotFoundError: No module named|is required but could not be imported",
        ),
        ("kernels", r"createCaskKernelLibrary"),
        ("gpu", r"unsupported SM|SM \S+ is not supported by this|no kernel image is available"),
        ("disk", r"No space left on device|Disk quota exceeded"),
    )
)

# Lines that follow from an earlier failure, or frame it. They are the root only when nothing else is.
FOLLOW_ON = re.compile(
    r"""Assertion\ [`']?\(?\w*(?:engine|plan|ModelStream)\w*
          (?:\.get\(\))?(?:\ !=\ (?:nullptr|NULL))?\)?'?\ failed
      | Assertion\ failed:\ \w*engine\w*(?:\ !=\ nullptr)?$
      | \b(?:engine|builder|network|config)\ (?:creation|set\ up|validation|build(?:ing)?)\ failed
      | engine\ could\ not\ be\ created | (?:building|parsing)\ (?:engine|model)\ failed | Builder\ failed\ while
      | (?:fail(?:ed|ure)|unable|could\ not)\ (?:to\ |while\ )?(?:create|build|pars)\w*
          \ (?:the\ |an?\ |cuda\ |TensorRT\ )*(?:engine|onnx|model|network|object)
      | Invalid\ (?:Engine|Node\ -) | must\ have\ at\ least\ one\ output | catchCudaError | EP_FAIL
      | Could\ not\ register\ plugin\ creator | Plugin\ creator\ already\ registered
      | Deserialize\ engine\ failed | Network\ And\ Config\ setup\ failed
    """,
    re.VERBOSE | re.IGNORECASE,
)
FRAMING = re.compile(
    r"While parsing node|--- (?:Begin|End) node|^(?:\S+:\d+: )?(?:input|output|name|op_type): \"|^&&&&"
)

# Failures that say little by themselves, and the earlier lines that can say more.
SYMPTOM = re.compile(r"could not find any implementation|No Myelin Error exists|Plugin not found", re.IGNORECASE)
CAUSE = re.compile(
    r"Skipping tactic\s*\S* due to (?:exception|Myelin error)?:?\s*(?P<tactic>.*)"
    r"|(?P<plugin>(?:getPluginCreator could not|Cannot) find plugin.*)"
    rf"|^(?P<check>{SOURCE}:\d+: DCHECK.*)"
)

# Where a message, or the lines around it, name nodes.
NODE_NAMES = tuple(
    map(
        re.compile,
        (
            r"with name: (\S+) and operator",
            r"Invalid Node - (\S+)",
            r"^(?:Node name: |name: \")([^\s\"]+)",
            r"\bI[A-Z]\w+Layer ([^\s`:]\S*?):",
            r"[fF]ormats for (\S+?)\.?$",
            r"(?<!\S)(\S+?) ?(?:has no runners|requires bool I/O)",
            r"node\. Name:'([^']+)'",
        ),
    )
)
# Only an error object names the operator itself. The log names the If, Loop or function around it.
MISSING_PLUGIN = re.compile(r" and operator: (\S{1,200}) .{0,200}Plugin not found")
FUSED_NODES = re.compile(r"implementation for node\s+(.*?)(?:\.?$|, try )")
UNNAMED_LAYER = re.compile(r"\(Unnamed Layer\* ?\d+\)(?: \[[\w ]+\])?\S*")
RELEASE = re.compile(
    r"\[TensorRT(?:-RTX)? v(\d{4,6})\]"
    r"|TensorRT(?:-RTX)? [vV]ersion\**:?\**\s*:?\s*(\d+\.\d[\d.]*)|\bTRT ?(\d+\.\d[\d.]*)"
)
