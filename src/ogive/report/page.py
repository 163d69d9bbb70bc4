"""One self-contained HTML page, from sections of text, facts, tables and pictures."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import jinja2
from matplotlib import style
from matplotlib.figure import Figure

from ogive.atomic import replacing
from ogive.errors import InputError
from ogive.report.summary import Grid, plain

# Text stays text, so it can be searched and is drawn in the reader's fonts.
_STYLE = {"svg.fonttype": "none", "font.size": 9.5, "axes.edgecolor": "#57606a", "axes.titlesize": 10.5}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class Picture:
    """`draw` is given `panels` axes side by side, in a figure of `size` inches."""

    description: str
    draw: Callable[..., object]
    size: tuple[float, float] = (7.6, 4.0)
    panels: int = 1


@dataclass(frozen=True)
class Section:
    heading: str
    parts: Sequence[str | Mapping[str, str] | Grid | Picture]


def write_page(
    path: str | os.PathLike[str], title: str, sections: Sequence[Section], converged: bool
) -> None:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"A report needs the name of a file to write, such as 'report.html', not {path!r}.")
    with replacing(path) as temporary:
        page = _template().render(title=title, sections=sections, converged=converged, svg=_inline_svg)
        temporary.write_text(page, encoding="utf-8")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ogive.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else plain(value),
    )
    environment.tests["picture"] = lambda part: isinstance(part, Picture)
    return environment.get_template("page.html")


def _inline_svg(picture: Picture) -> str:
    """Drawn without pyplot or the user's style. The salt keeps ids stable, and apart between pictures."""
    buffer = io.StringIO()
    with (
        style.context(["default", {**_STYLE, "svg.hashsalt": picture.description}]),
        warnings.catch_warnings(),
    ):
        # The browser draws the letters, so it does not matter that Matplotlib's font lacks some.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=picture.size, layout="constrained")
        picture.draw(*figure.subplots(1, picture.panels, squeeze=False)[0])
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    # Matplotlib escapes "<" in text, so these patterns match only its own tags.
    svg = re.sub(r'<g id="[^"]*"', "<g", buffer.getvalue()[buffer.getvalue().index("<svg") :])
    return re.sub(r'<path d="[^"]*"', lambda tag: re.sub(r"(?<=\.\d\d)\d+|\n", "", tag[0]), svg)
