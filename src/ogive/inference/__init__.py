"""Covariance, tests, profile intervals and marginal effects."""
