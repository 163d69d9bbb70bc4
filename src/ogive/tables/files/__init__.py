"""Reading tables and coefficients from the files that people have."""

from ogive.tables.files.checks import check_complete, check_numeric, check_outcome, check_predictors
from ogive.tables.files.coefficients import Coefficients, read_coefficients
from ogive.tables.files.names import find_column, find_columns
from ogive.tables.files.reader import read_table, scan_table, should_stream
from ogive.tables.files.records import ReadOptions, Source, SparseRows
from ogive.tables.files.stream import Stream

__all__ = [
    "Coefficients",
    "ReadOptions",
    "Source",
    "SparseRows",
    "Stream",
    "check_complete",
    "check_numeric",
    "check_outcome",
    "check_predictors",
    "find_column",
    "find_columns",
    "read_coefficients",
    "read_table",
    "scan_table",
    "should_stream",
]
