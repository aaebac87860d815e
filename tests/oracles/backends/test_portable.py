import zipfile

import pytest

import reducer
from oracles.backends.portable import Portable
from tests.support import chain, script


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "MARK, dir" / "MARKlib").mkdir(parents=True)
    (tmp_path / "MARK, dir" / "a.so").write_text("")
    return tmp_path / "MARK, dir"


@pytest.mark.parametrize(
    ("word", "shared"),
    [
        ("LD_LIBRARY_PATH=%s/MARKlib:/usr/lib", "LD_LIBRARY_PATH={here}/folder:/usr/lib"),
        ("-L%s", "-L{here}/folder"),
        ("--plugins=b.so,%s/a.so", "--plugins=b.so,{here}/a.so"),
        ("cd '%s' && run > /dev/null", "cd '{here}/folder' && run > /dev/null"),
        ('{"out": "%s/MARK.plan"}', '{"out": "{here}/file.plan"}'),
        ("--layer=/encoder/Conv:fp16", "--layer=/encoder/Conv:fp16"),
        ("s/a/b/", "s/a/b/"),
    ],
)
def test_paths_inside_an_argument(secret, word, shared):
    assert Portable().word(word.replace("%s", str(secret))) == shared


def test_two_files_of_one_name_stay_apart(secret):
    (secret / "MARKlib" / "a.so").write_text("")
    portable = Portable()
    assert portable.word(f"{secret}/a.so:{secret}/MARKlib/a.so") == "{here}/a.so:{here}/2-a.so"
    assert portable.needs == {"a.so": f"{secret}/a.so", "2-a.so": f"{secret}/MARKlib/a.so"}


@pytest.mark.slow
def test_a_line_for_a_shell_still_works_and_what_stays_is_listed(secret):
    app = script(secret / "app", "import sys\nsys.exit('it broke' if b'Tanh' in open(sys.argv[1], 'rb').read() else 0)")
    command = ["sh", "-c", f"cd '{secret}/MARKlib' && '{app}' {{}} --level=3"]
    result = reducer.reduce(chain(3, {1: "Tanh"}, (2,)), "it broke", command=command)
    assert result.report["repro"] == "it showed this failure"
    with zipfile.ZipFile(result.folder / "repro.zip") as archive:
        assert not [name for name in archive.namelist() if b"MARK" in archive.read(name)]
    assert "`app`" in result.report["kept"][0] and "--level=3" in result.report["kept"][1]
