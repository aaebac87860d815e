import io

import pytest

from oracles.logs.text import SAMPLE, plain, read_lines, read_text

TEXT = "\x1b[31m[E] the tensor “größe” has no shape\x1b[0m\nand so the build ends\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_file_reads_the_same_in_each_encoding(encoding, tmp_path):
    data = TEXT.replace("\n", "\r\n").encode(encoding)
    (tmp_path / "file").write_bytes(data)
    assert read_text(tmp_path / "file") == TEXT
    assert list(read_lines(io.BytesIO(data))) == TEXT.splitlines()


def test_an_empty_file(tmp_path):
    (tmp_path / "file").touch()
    assert read_text(tmp_path / "file") == ""


@pytest.mark.parametrize(
    "start", ["[V] timing\n" * (SAMPLE // 10), *(" " * n + "段错误\n" * SAMPLE for n in range(3))], ids=len
)
def test_utf8_beyond_the_sample(start):
    *_, last = read_lines(io.BytesIO(f"{start}größe".encode()))
    assert last == "größe"


def test_entities_are_read_and_ampersands_of_code_are_not():
    assert plain("a &amp;&amp; &#x27;b&#39; &gt;&nbsp;&quot;c&quot;") == "a && 'b' > \"c\""
    code = "ok &&not_x && f(&params, &lt) || g(&copy); p = &params; q = &notes;"
    assert plain(code) == code
