"""How the options say that a file is to be read."""

from __future__ import annotations

import os
from argparse import Namespace

import polars as pl

from ogive.cli.failures import UsageError
from ogive.errors import InputError
from ogive.tables.files import ReadOptions, Stream, scan_table, should_stream


def read_options(args: Namespace) -> ReadOptions:
    names = ("format", "encoding", "separator", "decimal", "skip_rows", "sheet", "na", "drop", "categorical")
    try:
        return ReadOptions(**{name: getattr(args, name) for name in names if name in args})
    except InputError as error:
        raise UsageError(str(error)) from None


def is_streamed(args: Namespace, options: ReadOptions) -> bool:
    return should_stream(args.data, options) if args.stream is None else bool(args.stream)


def open_stream(args: Namespace, options: ReadOptions) -> Stream:
    """Polars keeps dozens of pieces in flight, a gigabyte at its default sizes, so ask for smaller ones."""
    os.environ.setdefault("POLARS_CSV_CHUNK_SIZE", str(2**20))
    stream = scan_table(args.data, options)
    pl.Config.set_streaming_chunk_size(max(stream.batch_rows // 8, 1))
    return stream
