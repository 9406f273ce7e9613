"""Putting a detector in front of files, in memory that does not grow with their number."""
