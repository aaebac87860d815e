import os

import pytest

from reducer.runner.journal import Journal
from reducer.runner.named_files import named_files


def written(folder, files):
    journal = Journal(folder / "journal", "run", files)
    journal.begin(lambda name, data: (folder / name).write_bytes(data))
    journal.add("build:a:0:8", {"status": 1})
    journal.close()


@pytest.mark.parametrize("stamped", [True, False])
def test_verdicts_last_only_while_the_files_stay(tmp_path, stamped):
    plugin = tmp_path / "libmine.so"
    plugin.write_text("first")
    os.utime(plugin, (1e9, 1e9))
    written(tmp_path, [plugin] if stamped else [])
    assert Journal(tmp_path / "journal", "run", [plugin]).resumed
    os.utime(plugin, (4e9, 4e9))
    later = Journal(tmp_path / "journal", "run", [plugin])
    assert not later.resumed and "build:a:0:8" not in later.records


def test_files_are_found_inside_arguments_and_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.so", "b.so", "c d.txt", "lib/e.so", "f.py", "saved.plan", "out/journal", "unnamed"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    words = [
        "--plugins=a.so,b.so",
        "c d.txt",
        "LD_LIBRARY_PATH=lib",
        "f.py:load",
        "--saveEngine=saved.plan",
        "out",
        ".",
    ]
    assert [path.name for path in named_files(words, but=[tmp_path / "out"])] == [
        "a.so",
        "b.so",
        "c d.txt",
        "f.py",
        "e.so",
    ]
