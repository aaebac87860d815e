"""How a log shows what is not TensorRT's to word: a fault of the machine, and the death of a process."""

import re

# Faults of the machine and of the files on it, by what they have in common across releases.
ENVIRONMENT = tuple(
    (name, re.compile(pattern, re.IGNORECASE))
    for name, pattern in (
        (
            "memory",
            r"out of memory|OutOfMemory|Cuda Error in \S*: 2\b|ALLOC_FAILED|cudaErrorMemoryAllocation|^MemoryError"
            r"|Cannot allocate memory|GPU memory .{0,40}could not be allocated|^Killed\s*$|\d Killed\b"
            r"|died with <Signals.SIGKILL",
        ),
        (
            "driver",
            r"cuda initialization failure|driver version is insufficient|no CUDA-capable device|fallen off the bus"
            r"|GPU is lost|busy or unavailable|uncorrectable ECC|unsupported display driver|driver/library version"
            r"|forward compatibility was attempted|cudaError(?:NoDevice|DevicesUnavailable)|invalid device ordinal"
            r"|pybind11::init\(\):? factory function returned nullptr|wasn't able to create a context|cuInit failed",
        ),
        (
            "library",
            r"unable to (?:load|open) library|cannot open shared object file|could not load (?:plugin )?library"
            r"|DLL load failed|(?:^ModuleNotFoundError|failure[^:]{0,20}): No module named"
            r"|is required but could not be imported|LoadLibrary failed|Could not (?:find:|locate) \S+\.dll"
            r"|undefined symbol: |could not open shared library|Please install TensorRT libraries"
            r"|myelinVersionMismatch|compiled with an unsupported toolchain|Failed to load library"
            r"|Could not initialize cu(?:blas|dnn)|CU(?:BLAS|DNN)_STATUS_NOT_INITIALIZED"
            r"|Compiled against .{1,40} but running against|\[WinError 12[67]\]|unable to find '\S+\.so'",
        ),
        ("kernels", r"createCaskKernelLibrary|validateCaskKLibSize"),
        (
            "gpu",
            r"unsupported SM|SM \S+ is not supported by this|no kernel image is available|SM version not supported"
            r"|smVerHex2Dig|Assertion major >= 0 && major < \d+ failed|Target GPU SM \d+ is not supported",
        ),
        ("disk", r"No space left on device|Disk quota exceeded|Saving engine to file failed"),
        (
            "engine",
            r"Serialization assertion|Serialization Error in (?:verifyHeader|deserialize)|(?:Magic|Version) tag does"
            r"|engine plan file is (?:not compatible|generated on an incompatible)|Engine deserialization failed"
            r"|(?:could not|cannot|failed to|unable to) (?:deserialize|load plan)"
            r"|Deserialize (?:the cuda )?engine failed"
            r"|::deserializeCudaEngine(?:: |::\d+)|[Ee]ngine(?:::|->)deserialize\b",
        ),
        (
            "file",
            r"(?:Could not|Cannot|Failed to|Error) open(?:ing)? (?:engine |onnx |model )?file(?!.*cache)"
            r"|Input file cannot be found|FileNotFoundError: |NO_SUCHFILE|failed to stat file|no model file matched"
            r"|^(?!.*cache).*No such file or directory"
            r"|\.(?:onnx|engine|plan|trt)\W{0,2} (?:does not exist|(?:was |is )?not found)",
        ),
    )
)
# The builder reports this for one tactic's buffers, and tries the next tactic.
TACTIC_MEMORY = re.compile(r"virtualMemoryBuffer|resizingAllocator|defaultAllocator|Requested amount of")

# Each signal, with its number, the words of shells (in English and Chinese), and Windows' codes for the like.
SIGNALS = (
    ("SIGSEGV", 11, r"[Ss]egmentation [Ff]ault|段错误|access violation", (0xC0000005, 0xC00000FD)),
    ("SIGABRT", 6, r"(?:Abort(?:ed)?|已放弃)\s*(?:$|[(（]|\s\s)", (0xC0000409, 0xC0000374)),
    ("SIGBUS", 7, r"Bus error", ()),
    ("SIGFPE", 8, r"Floating point exception", (0xC0000094,)),
    ("SIGILL", 4, r"Illegal instruction", (0xC000001D,)),
)


def _death(name: str, number: int, words: str, codes: tuple[int, ...]) -> re.Pattern[str]:
    forms = [
        rf"(?:^|\d\s+|: )(?:{words})",  # a shell, or Python's fault handler
        rf"(?:{words})\s*\(core dumped\)",  # within a sentence
        rf"(?:signal(?: \d+:)? |Signals\.|\(){name}\b|^{name} \(@",  # gdb, subprocess, glog
        rf"Caught signal {number}\b|Signal \({number}\) received",
        rf"exit (?:code|status):? (?:-{number}|{128 + number})\b",
        *(rf"\b(?i:{code:#x})\b|\b{code}\b|{code - (1 << 32)}\b" for code in codes),
    ]
    if name == "SIGABRT":
        forms.append(r"^#\d+ .* (?:__GI_)?abort \(\)")  # a frame in gdb's backtrace
    return re.compile("|".join(forms))


DEATHS = tuple((row[0], _death(*row)) for row in SIGNALS)


def machine_fault(text: str) -> str:
    """What the machine lacks according to this message, such as "memory"; empty if it says no such thing."""
    return next((name for name, pattern in ENVIRONMENT if pattern.search(text)), "")


def fatal_signal(text: str) -> str:
    """The signal that this message reports; empty if none."""
    return next((name for name, pattern in DEATHS if pattern.search(text)), "")
