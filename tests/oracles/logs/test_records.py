import pytest

from reducer import signature

STAMP = "[03/04/2025-10:00:00]"
BARE = f"{STAMP} [E] [TRT] pick: both branches need one rank"
PARSER = f"{STAMP} [E] [TRT] ERROR: ops.cpp:8 In function importPad:\n[8] Assertion failed: pads.is_weights()"


def each_line(prefix):
    return lambda log: "\n".join(prefix.format(n) + line for n, line in enumerate(log.splitlines(), 9))


FORMS = {
    "bold": "**{}**".format,
    "code span": "`{}`".format,
    "fence on the line": "```{}```".format,
    "html": "<pre><code>{}</code></pre>".format,
    "escaped markdown": lambda log: log.replace("[", "\\[").replace("]", "\\]").replace("_", "\\_"),
    "clipped": lambda log: log[1:],
    "clipped further": lambda log: log[14:],
    "after a sentence": "All it says is: {}".format,
    "after a progress bar": " 40%|####    | 2/5 [00:05<00:08,  2.7s/it]{}".format,
    "lost line ends": lambda log: f"{STAMP} [I] Parsing {log} {STAMP} [E] Engine set up failed",
    "compose": each_line("worker-1  | "),
    "docker build": each_line("#12 4.{} "),
    "journal": each_line("Mar 04 10:00:{:02} box app[71]: "),
    "kubernetes": each_line("2025-03-04T10:00:00.{}Z stderr F "),
    "ray": each_line("(Builder pid=71) "),
    "torchrun": each_line("[rank0]: "),
}


@pytest.mark.parametrize("log", [BARE, PARSER], ids=["one line", "two lines"])
@pytest.mark.parametrize("form", FORMS)
def test_what_stands_around_a_line_changes_nothing(form, log):
    assert signature(FORMS[form](log)) == signature(log) is not None


@pytest.mark.parametrize(
    "prefix",
    [
        "2025-03-04 10:00:00,123 - deploy - ERROR - ",
        "ERROR    torch_tensorrt [TensorRT Conversion Context]:logging.py:22 ",
        "10:00:00.1 [E:onnxruntime:Default, tensorrt_execution_provider.h:84 log] [2025-03-04 10:00:00   ERROR] ",
        "E0304 10:00:00.123456 1 logging.cc:40] ",
    ],
)
def test_the_loggers_of_wrappers(prefix):
    assert signature(prefix + "both branches need one rank").message == "both branches need one rank"


def test_a_warning_stays_one_behind_a_margin():
    assert signature("box app[71]: [W] [TRT] Assertion x > 0 failed, so another way is taken") is None


def test_source_that_a_traceback_quotes_is_no_failure():
    log = '  File "a.py", line 2, in f\n    check(code, "Error Code 2: OutOfMemory (none)")\nKeyError: 1'
    assert signature(log) is None
