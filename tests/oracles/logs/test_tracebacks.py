import subprocess
import sys

from oracles.logs.tracebacks import last_exception, without_quoted_source

PROGRAM = """\
import warnings
def look(table):
    return check("outputs differ",
                 table["left"], "in the second line")
def check(*_): pass
warnings.warn("old" or "quoted by a warning")
print("    indented output")
try:
    int("x")
except ValueError:
    look({})
"""


def output_of(source, folder):
    (folder / "app.py").write_text(source)
    done = subprocess.run([sys.executable, "-u", folder / "app.py"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode()


def test_quoted_source_goes_and_what_was_printed_stays(tmp_path):
    output = output_of(PROGRAM, tmp_path)
    kept = without_quoted_source(output)
    for quoted in ("in the second line", "quoted by a warning", "look({})"):
        assert quoted in output and quoted not in kept
    for printed in ("    indented output\n", "UserWarning: old", "line 4, in look", "KeyError: 'left'"):
        assert printed in kept


def test_the_last_of_chained_exceptions(tmp_path):
    raised = last_exception(output_of(PROGRAM, tmp_path))
    assert (raised.type, raised.message) == ("KeyError", "'left'")
    assert raised.frames == (("app.py", 11, "<module>"), ("app.py", 4, "look"))


def test_a_bare_assertion_and_a_syntax_error(tmp_path):
    raised = last_exception(output_of("assert 1 > 2", tmp_path))
    assert (raised.type, raised.message) == ("AssertionError", "")
    raised = last_exception(output_of("x = (", tmp_path))
    assert (raised.type, raised.frames) == ("SyntaxError", (("app.py", 1, ""),))


def test_a_rank_windows_paths_and_colours():
    lines = [
        "Traceback (most recent call last):",
        '  File \x1b[35m"C:\\me\\run.py"\x1b[0m, line 3, in main',
        '    fail("differ")',
        "pkg.Odd: no",
    ]
    text = "".join(f"[rank0]: {line}\r\n" for line in lines)
    raised = last_exception(text)
    assert (raised.type, raised.message, raised.frames) == ("pkg.Odd", "no", (("run.py", 3, "main"),))
    assert "differ" not in without_quoted_source(text)


def test_text_without_a_traceback():
    text = "ValueError: only said\n    and indented\n"
    assert last_exception(text) is None and without_quoted_source(text) == text
