"""The problem, one Newton driver, its directions, the certificate and the diagnoses."""
