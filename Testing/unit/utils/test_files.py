"""Atomic writes, and the replacement of locked files."""

from pathlib import Path

import pytest

from KidneyTumorSegLib.utils.files import replace_unless_locked, write_atomically


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.fixture
def paths(tmp_path):
    source, destination = tmp_path / "draft", tmp_path / "summary.csv"
    source.write_text("new")
    destination.write_text("old")
    return source, destination


def test_failed_atomic_write_leaves_destination_unchanged(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        raise ZeroDivisionError
    assert read_directory(tmp_path) == {"a.txt": "old"}


def test_replacement_removes_stale_fallback_file(paths, tmp_path):
    (tmp_path / "summary.new.csv").write_text("stale")
    assert replace_unless_locked(*paths, pytest.fail)
    assert read_directory(tmp_path) == {"summary.csv": "new"}


def test_replacement_backs_up_user_changes(paths, tmp_path):
    warnings = []
    assert replace_unless_locked(*paths, warnings.append, back_up=True)
    assert read_directory(tmp_path) == {"summary.csv": "new", "summary.kept-1.csv": "old"}
    assert len(warnings) == 1 and "summary.kept-1.csv" in warnings[0]


def test_locked_destination_gets_fallback_file_instead_of_backup(paths, tmp_path, monkeypatch):
    original_replace, warnings = Path.replace, []

    def replace_with_lock(source, target):
        if target.name == "summary.csv":
            raise PermissionError(target)
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_with_lock)
    assert not replace_unless_locked(*paths, warnings.append, back_up=True)
    assert read_directory(tmp_path) == {"summary.csv": "old", "summary.new.csv": "new"}
    assert len(warnings) == 1 and "summary.new.csv" in warnings[0]
