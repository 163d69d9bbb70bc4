"""How the options say that a file is to be read."""

from __future__ import annotations

from argparse import Namespace

from ogive.cli.failures import UsageError
from ogive.errors import InputError
from ogive.tables.files import ReadOptions, should_stream


def read_options(args: Namespace) -> ReadOptions:
    names = ("format", "encoding", "separator", "decimal", "skip_rows", "sheet", "na", "drop", "categorical")
    try:
        return ReadOptions(**{name: getattr(args, name) for name in names if name in args})
    except InputError as error:
        raise UsageError(str(error)) from None


def is_streamed(args: Namespace, options: ReadOptions) -> bool:
    return should_stream(args.data, options) if args.stream is None else bool(args.stream)
