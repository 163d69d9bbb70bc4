"""The multinomial loss and its curvature, row by row. Arrays hold one row of K classes per row of X."""

import math

import numpy as np

from ogive.arrays import Array, Floats
from ogive.kernels.elementary import compensated_add, exp_negative
from ogive.kernels.jit import kernel, ordered_kernel


@ordered_kernel
def softmax_loss(z: Floats, y: Array, weights: Floats, probabilities: Floats) -> float:
    """The weighted loss at z, which becomes the weighted residual.

    The likeliest class is kept apart from the others, so that a tiny loss or residual keeps its digits.
    """
    count, classes = z.shape
    tops = np.empty(count, np.uint32)
    for i in range(count):
        top, highest = 0, z[i, 0]
        for k in range(1, classes):
            top = k if z[i, k] > highest else top
            highest = z[i, k] if z[i, k] > highest else highest
        tops[i] = top
        for k in range(classes):
            z[i, k] -= highest
    flat_z, flat_odds = z.reshape(-1), probabilities.reshape(-1)
    for cell in range(flat_z.size):
        flat_odds[cell] = exp_negative(flat_z[cell])
    loss = lost = 0.0
    for i in range(count):
        probabilities[i, tops[i]] = 0.0
        rest = shortfall = 0.0
        for k in range(classes):
            rest += probabilities[i, k]
            shortfall -= y[i, k] * z[i, k]
        loss, lost = compensated_add(loss, lost, weights[i] * (math.log1p(rest) + shortfall))
        likeliest = 1.0 / (1.0 + rest)
        for k in range(classes):
            probabilities[i, k] *= likeliest
            z[i, k] = weights[i] * (probabilities[i, k] - y[i, k])
        probabilities[i, tops[i]] = likeliest
        z[i, tops[i]] = weights[i] * ((1.0 - y[i, tops[i]]) - rest * likeliest)
    return loss


@kernel
def softmax_curvature(z: Array, probabilities: Floats, weights: Floats) -> None:
    """Multiply each row of z by its weighted curvature, diag(p) - p p'."""
    for i in range(z.shape[0]):
        mean = 0.0
        for k in range(z.shape[1]):
            mean += probabilities[i, k] * z[i, k]
        for k in range(z.shape[1]):
            z[i, k] = weights[i] * probabilities[i, k] * (z[i, k] - mean)
