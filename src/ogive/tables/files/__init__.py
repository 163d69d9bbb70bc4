"""Reading tables and coefficients from the files that people have."""

from ogive.tables.files.checks import check_outcome, check_predictors
from ogive.tables.files.coefficients import Coefficients, read_coefficients
from ogive.tables.files.names import find_column
from ogive.tables.files.reader import read_table, scan_table
from ogive.tables.files.records import ReadOptions, Source, SparseRows

__all__ = [
    "Coefficients",
    "ReadOptions",
    "Source",
    "SparseRows",
    "check_outcome",
    "check_predictors",
    "find_column",
    "read_coefficients",
    "read_table",
    "scan_table",
]
