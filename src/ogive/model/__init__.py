"""Validate once, solve and wrap the result; prediction, the model file and exports."""
