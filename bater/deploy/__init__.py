"""Scanning, serving and monitoring with a saved detector, in memory that does not grow with the input."""
