"""A short summary of a result, as text or as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from unicodedata import combining, east_asian_width


def plain(text: object) -> str:
    """Users' text with its control characters spelt out, so that a name cannot drive a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _width(text: str) -> int:
    """Columns on a terminal, where a CJK character takes two."""
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


@dataclass(frozen=True)
class Grid:
    """A table of text whose first column holds names, and whose others are aligned to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        lines = [[plain(cell) for cell in line] for line in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

        def aligned(line: list[str]) -> str:
            gaps = [" " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)]
            return "  ".join([line[0] + gaps[0], *map(str.__add__, gaps[1:], line[1:])]).rstrip()

        return "\n".join(map(aligned, lines))

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            first, *rest = (escape(plain(cell)) for cell in cells)
            others = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in rest)
            return f'<tr><{tag} style="text-align:left">{first}</{tag}>{others}</tr>'

        body = "".join(row("td", cells) for cells in self.rows)
        return f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, then lines of text and tables."""

    title: str
    parts: Sequence[str | Grid]

    def text(self) -> str:
        parts = (f"\n{part.text()}\n" if isinstance(part, Grid) else plain(part) for part in self.parts)
        return "\n".join([plain(self.title), *parts]).rstrip()

    def html(self) -> str:
        parts = (p.html() if isinstance(p, Grid) else f"<div>{escape(plain(p))}</div>" for p in self.parts)
        return f"<div><strong>{escape(plain(self.title))}</strong>{''.join(parts)}</div>"

    __repr__ = text
    _repr_html_ = html
