"""From coefficients back to the objective that they solve."""
