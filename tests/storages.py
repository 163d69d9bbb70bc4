"""Every way in which rows can reach the solver, behind one call, so that one suite tests them all."""

import importlib.util

import numpy as np
import pytest
import scipy.sparse

from ogive.design.chunks import Stream, paired
from ogive.design.device import DeviceMatrix


def _has_gpu():
    if importlib.util.find_spec("cupy") is None:
        return False
    import cupy

    return cupy.cuda.is_available()


HAS_GPU = _has_gpu()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")


def _gpu_sparse(X):
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(scipy.sparse.csr_matrix(X, dtype=float))


_CONVERSIONS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "sparse": scipy.sparse.csr_array,
    "namespace": lambda X: DeviceMatrix(X, np),
    "namespace-sparse": lambda X: DeviceMatrix(scipy.sparse.csr_array(X), np),
    "gpu": lambda X: importlib.import_module("cupy").asarray(X),
    "gpu-sparse": _gpu_sparse,
}
HOST = ["rows", "columns", "sparse", "partitions", "namespace", "namespace-sparse"]
AVAILABLE = HOST + ["gpu", "gpu-sparse"] * HAS_GPU
STORAGES = [*HOST, pytest.param("gpu", marks=needs_gpu), pytest.param("gpu-sparse", marks=needs_gpu)]


def call(function, storage, X, y, *arguments, **options):
    """`function(X, y, ...)` with X held in the named storage."""
    if storage == "gpu":
        y = _CONVERSIONS[storage](y)
    if storage != "partitions":
        return function(_CONVERSIONS[storage](X), y, *arguments, **options)
    per_row = {"y": y} | {name: options[name] for name in ("weights", "trials", "offset") if name in options}
    pieces = Stream(lambda: paired(iter(np.split(X, [len(X) // 3])), per_row))
    return function(pieces, y, *arguments, **options)
