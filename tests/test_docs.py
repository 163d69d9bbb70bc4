"""Every example in the manual, in the docstrings and in examples/ runs."""

import doctest
import importlib
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ogive

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_SOURCE = Path(ogive.__file__).parent
WITH_DOCTESTS = [
    ".".join(file.relative_to(_SOURCE.parent).with_suffix("").parts)
    for file in sorted(_SOURCE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_its_links_lead_somewhere(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(
        r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.S)
    ):
        assert (page.parent / target).exists(), target
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", text, flags=re.S | re.M):
        exec(compile(block, str(page), "exec"), names)


@pytest.mark.parametrize("module", WITH_DOCTESTS)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(module), extraglobs={"ogive": ogive})
    assert result.attempted and not result.failed


def test_gradient_descent_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "gradient_descent.py"))
    printed = " ".join(capsys.readouterr().out.split())
    assert "Newton -1.64912865 6.90881095" in printed
    assert "-1.64814808 6.90478127 3788" in printed


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in ogive.__all__:
        assert getattr(ogive, name).__doc__ and f"`{name}" in reference, name


def test_import_loads_nothing_heavy():
    code = "import sys, ogive; print('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
