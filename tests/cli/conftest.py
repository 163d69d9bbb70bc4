import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from ogive.cli import main


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def table(self):
        return pl.read_csv(self.out.encode(), infer_schema=False)


@pytest.fixture(autouse=True)
def births(tmp_path, monkeypatch):
    """Each test runs in a folder of its own that holds births.csv."""
    shutil.copy(Path(__file__).parents[2] / "examples/birthwt.csv", tmp_path / "births.csv")
    monkeypatch.chdir(tmp_path)
    return pl.read_csv("births.csv")


@pytest.fixture
def run(capsysbinary):
    def run(command, code=0):
        returned = main(shlex.split(command))
        out, err = (text.decode(errors="replace") for text in capsysbinary.readouterr())
        assert returned == code, err
        return Outcome(returned, out, err)

    return run
