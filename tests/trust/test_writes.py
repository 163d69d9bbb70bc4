"""A write that fails, however it does, leaves the old file whole."""

import io
import signal
import subprocess
import sys

import pytest

import ogive
from ogive.cli import main

resource = pytest.importorskip("resource")
COMMANDS = {
    "model.json": "fit data.csv --target y --save",
    "report.html": "fit data.csv --target y --report",
    "scores.csv": "predict saved.json data.csv --output",
    "scores.parquet": "predict saved.json data.csv --output",
    "model.sql": "export saved.json --to sql --output",
    "model.onnx": "export saved.json --to onnx --output",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_no_room_left(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = {"x": [0.0, 1.0, 2.0, 3.0] * 5, "y": [0, 1, 0, 1] * 5}
    (tmp_path / "data.csv").write_text("x,y\n" + "0,0\n1,1\n2,0\n3,1\n" * 5)
    ogive.analyze(table, "y").fit.save("saved.json")
    command = [*COMMANDS[name].split(), name]
    assert main(command) == 0  # so that no import or compilation writes its cache under the limit
    (tmp_path / name).write_text("old")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # a longer write fails, as on a full disk
    try:
        code = main(command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, errors.getvalue()) == (1, f"error: {name}: File too large.\n")
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", "saved.json", name}


def test_killed_while_writing(tmp_path):
    script = """
import os, signal, sys
from ogive.atomic import replacing
with replacing(sys.argv[1]) as temporary:
    temporary.write_text("half of the n")
    os.kill(os.getpid(), signal.SIGKILL)
"""
    (path := tmp_path / "model.json").write_text("old")
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == -signal.SIGKILL
    assert path.read_text() == "old"
