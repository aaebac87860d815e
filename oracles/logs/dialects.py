"""How TensorRT words a failure, from release 5 to 11 and RTX, as tables."""

import re
from dataclasses import dataclass

SOURCE = r"[\w.+-]{1,80}\.(?:cpp|cc|cu|cuh|hpp|h|c)"
FILE = rf"(?<![\w.+-])(?P<file>{SOURCE})"
LAYER_TYPE = r"(?:ElementWise|Matrix.Multiply|Shuffle|Convolution|Concatenation|Constant|Gather|Slice|Resize|Reduce)"

# "[file.cpp::function::12] Error Code 2: Internal Error (" or "IBuilder::method: Error Code 4: ... ("
CODED = re.compile(
    rf"(?:\[{FILE}::(?P<function>[^\]]{{0,300}}?)::(?P<line>\d+)\]\s*)?"
    r"(?:Error Code:? (?P<code>\d+): (?P<category>[A-Za-z][A-Za-z ]{1,30}?)|Internal Error|API Usage Error)\s*(?:\(|$)"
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
# A line that ends so goes on in the next.
OPEN_ENDING = re.compile(
    r"(?:In function \S+:|implementation for node|Error is:|Error Code:? \d+:|^I\w+::\w+:"
    r"|due to (?:exception|Myelin error):?(?: \[[^\]]*\])?)$"
)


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
    ("crash", rf"In function (?P<function>\S+) -- \S*?{FILE}:(?P<line>\d+) (?P<expression>.*) -- assertion failed"),
    ("crash", rf"Assertion failed: (?P<expression>.*), file .*?{FILE}, line (?P<line>\d+)"),
    ("crash", r"terminate called (?P<detail>.*)"),
    (
        "crash",
        r"^(?:Error in \S+ )?(?P<detail>(?:(?:free|malloc|realloc|munmap_chunk|malloc_consolidate)\(\): "
        r"|double free or corruption|corrupted (?:size|double)|stack smashing detected|buffer overflow detected).*)",
    ),
    # The ONNX parser: its log, then its error objects
    ("parser-error", r"^(?:- )?\[\d{1,2}\] (?:Assertion failed: ?)?(?P<detail>.+)"),
    (
        "parser-error",
        r"In [nN]ode -?\d+ ?(?:with name:.*? and operator: \S* )?\((?P<function>[\w:<>()]*)\): [A-Z_]+: ?"
        r"(?:Assertion failed:? ?)?(?P<detail>.+)",
    ),
    ("parser-error", r"^(?:Description of the error|Error \d+): Assertion failed: (?P<detail>.+)"),
    ("parser-error", r"(?P<detail>No importer registered for op: \w+)$"),
    ("parser-error", rf'^Assertion failed: (?!.*{SOURCE}:\d)(?P<detail>.* && "[^"]*")'),  # quoted without its source
    # Myelin
    ("assertion", rf"{FILE}:(?P<line>\d+): D?CHECK(?:_[A-Z]+)?\((?P<expression>.*?)\) failed\.?(?P<detail>.*)"),
    # Releases 5 to 7
    (
        "assertion",
        rf"{FILE} \((?P<line>\d+)\) - Assertion Error in (?P<function>.*?): -?\d+(?: \((?P<expression>.*)\))?",
    ),
    ("builder-error", rf"{FILE} \((?P<line>\d+)\) - (?P<detail>\w[\w ]{{0,30}} Error in .*)"),
    ("builder-error", rf"Parameter check failed at: \S*?{FILE}::(?P<function>.*?)::(?P<line>\d+), (?P<detail>.*)"),
    ("assertion", r"Assertion failed: ?(?P<expression>.+)"),
    # Release 8 and later
    ("assertion", r"Assertion (?P<expression>.+?) failed\b\.?(?P<detail>.*)"),
    ("assertion", r"(?P<detail>Symbolic relation .* is always false.*)"),
    # Errors that are printed without a level
    ("assertion", rf"(?P<expression>#assertion) ?\S*?{FILE},(?P<line>\d+)"),  # the plugins' macro
    ("builder-error", r"^(?P<detail>Exception caught in \w+\(\): .*)"),  # in a calibrator or plugin written in Python
    ("builder-error", r"^(?P<detail>\(Unnamed Layer\* \d+\) \[[\w ]+\]: .+)"),
    ("builder-error", r"(?P<detail>[Cc]ould not find any implementation for node.*)"),
    ("builder-error", r"\[ONNXRuntimeError\] : \d+ : (?P<detail>.*)"),
    ("builder-error", r"\[Error thrown at \S+\] (?P<detail>.*)"),
)
# The errors of these wrappers only pass on what TensorRT has said before.
WRAPPER = re.compile(r"\[ONNXRuntimeError\]|\[Error thrown at ")
# Words that only TensorRT's errors have. People often paste such a message without its level.
UNMARKED_ERROR = re.compile(
    r"\bI[A-Z]\w+Layer\b.* (?:must|cannot|requires|not)\b|Error Code:? \d+:|no optimization profile has been defined"
    r"|(?:in|but|for) profile \d+\b|Network must have at least one output|Unsupported ONNX data type"
    r"|optimization profile is missing|\b(?:Myelin|Cuda|Cudnn|Cublas|Cask|TRTInternal) Error in \S+: -?\d"
    rf"|^\[{LAYER_TYPE}\](?:_output\w*)?: .*\b(?:must|only|exceeds|cannot)\b"
    r"|GPU error during \w+: |^[\w.]*Error: (?i:cuda (?:runtime )?error)"
    r"|^\w+\(\d+\): error: "  # of the compiler for generated kernels
)
RAISED_FOR_TENSORRT = re.compile(r"(?:Error|Exception): .{0,200}(?:TensorRT|TRT)")
PARSER_FILE = re.compile(r"onnx|Importer", re.IGNORECASE)

MISMATCH_SUMMARY = r"FAILED \| .{0,80}Mismatched outputs|^Accuracy Summary \| .* Passed: (\d+)/(?!\1\b)"
# Comparisons by Polygraphy and trtexec, as (kind, what is wrong, pattern).
WRONG_RESULTS = tuple(
    (kind, what, re.compile(pattern))
    for kind, what, pattern in (
        ("mismatch", "shapes", r"(?:Will not|Cannot) compare outputs of different shapes"),
        ("mismatch", "values", r"Difference exceeds (?:\w+ )?tolerance|Accuracy validation FAILED|FAILED \| Output: "),
        ("mismatch", "values", MISMATCH_SUMMARY),
        ("non-finite", "NaN", r"NaN Detected \||Encountered one or more NaNs"),
        ("non-finite", "Inf", r"Inf Detected \||Encountered one or more non-finite values"),
    )
)
# Sources and calls that belong to a running engine.
WHILE_RUNNING = re.compile(
    r"[eE]xecutionContext(?:\.cpp|::)|\b(?:enqueue|execute)(?:V\d|Internal)\b|engine\.cpp::(?:enqueue|execute)"
    r"|engine\.cpp \(\d+\) - .{0,30} in \S*(?:enqueue|execute)"
    r"|::(?:setBindingDimensions|resolveSlots)|during inference|Inference set up failed"
    r"|execute_async\w*\(\). failed|Invalid Context|failed to set shape to"
)

# Lines that follow from an earlier failure. They are the root only when nothing else is.
FOLLOW_ON = re.compile(
    r"""Assertion\ [`']?\(?\w*(?:engine|plan|ModelStream)\w*
          (?:\.get\(\))?(?:\ !=\ (?:nullptr|NULL))?\)?'?\ failed
      | Assertion\ failed:\ \w*engine\w*(?:\ !=\ nullptr)?$
      | \b(?:engine|builder|network|config)\ (?:creation|set\ up|validation|build(?:ing)?)\ failed
      | engine\ could\ not\ be\ created | (?:building|parsing)\ (?:engine|model)\ failed | Builder\ failed\ while
      | (?:fail(?:ed|ure)|unable|could\ not)\ (?:to\ |while\ )?(?:create|build|pars)\w*
          \ (?:the\ |an?\ |cuda\ |TensorRT\ )*(?:engine|onnx|model|network|object)
      | Invalid\ (?:Engine|Node\ -) | must\ have\ at\ least\ one\ output | catchCudaError | EP_FAIL
      | Call\ id:\ \d+\ failed | Network\ And\ Config\ setup\ failed | ^(?:std::|Unknown\ )exception$
      | occur\ while\ parsing | pars\w+\ \.?onnx\ (?:file\ )?failed
      | Error\ occurred\ during\ inference | Inference\ set\ up\ failed | Invalid\ Context
      | execute_async\w*\(\).\ failed
      | Destroying\ an?\ \w+\ object\ before | Failed\ to\ get\ cuda\ engine
      | Build(?:ing)?\ TensorRT\ (?:cuda\ )?engine\ failed
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Errors that programs log on their way to a good engine.
HARMLESS = re.compile(
    r"Could not register plugin creator|Plugin creator already registered|Deserialize engine failed|catchCudaError"
    r"|timing cache will not be used|myelinCache\.h::deserializeFromBuffer",
    re.IGNORECASE,
)
# Errors after which the build goes on: a tactic that is left out, or a setting that is refused.
TACTIC_TOO_LARGE = "Device memory is insufficient to use tactic"
SKIPPED_TACTIC = re.compile(rf"Skipping tactic|{TACTIC_TOO_LARGE}|Try decreasing the workspace size")
REFUSED_SETTING = re.compile(r"[bB]uilder(?:Config)?(?:\.cpp)?::(?:\w+::){0,4}[gs]et[A-Z]\w*")
# What stands around a failure and says nothing of it.
FRAMING = re.compile(
    r"While parsing node(?!.* In function )|--- (?:Begin|End) node"
    r"|^(?:\S+:\d+: )?(?:input|output|name|op_type): \"|^&&&&"
    r"|^FAILED \| (?:Runtime|Iteration|Output Validation|Errors detected)|^Note: |^=+ CAPTURED"
)
# What other libraries say as they start, and Python's warnings. TensorFlow's bridge to TensorRT is not among them.
OTHER_LIBRARY = re.compile(
    r"\b[EWI] (?:external|tensorflow)/(?!\S*tf2tensorrt/(?:utils/trt_logger|convert))\S+:\d+\]"
    r"|^\S.{0,400}?:\d+: \w*Warning: |Unable to register cu\w+ factory|^warn(?:ings\.warn)?\(|ld\.so: object"
)

# Lines that tell where the run is.
IN_PARSER = re.compile(
    r"while parsing node|Invalid Node -|In node -?\d+ |(?:to|while|not) pars\w+ (?:the )?(?:onnx|uff|caffe)"
    r"|pars\w+ model failed|Error parsing text-format|could not find plugin|^(?:Uff|Caffe)Parser: ",
    re.IGNORECASE,
)
PARSED_OPERATOR = re.compile(r"While parsing node number \d+ \[([\w.:]+)")
INVALID_NODE = re.compile(r"Invalid Node - ?\S*$")  # the reason is on the next line
CALIBRATION_STARTS = re.compile(r"^Starting Calibration")
INFERENCE_STARTS = re.compile(r"^Starting inference$")
INFERENCE_ENDS = re.compile(
    r"Error occurred during inference|Inference set up failed|execute_async\w*\(\). failed|FAILED_EXECUTION:"
    r"|returned while running \S+ node|execution context enqueue failed"
)
BUILD_STARTS = re.compile(r"Trying to create engine from model|timing cache will not be used|^&&&& RUNNING")

# Failures that say little by themselves, and the earlier lines that can say more.
SYMPTOM = re.compile(r"could not find any implementation|No Myelin Error exists|Plugin not found", re.IGNORECASE)
CAUSE = re.compile(
    r"Skipping tactic\s*\S* due to (?:exception|Myelin error)?:?\s*(?P<tactic>.*)"
    r"|(?P<plugin>(?:getPluginCreator could not|Cannot) find plugin.*)"
    rf"|^(?P<check>{SOURCE}:\d+: DCHECK.*)"
)

RELEASE = re.compile(
    r"\[TensorRT(?:-RTX)? v(\d{4,6})\]"
    r"|TensorRT(?:-RTX)? [vV]ersion\**:?\**\s*:?\s*(\d+\.\d[\d.]*)|\bTRT ?(\d+\.\d[\d.]*)"
)
