"""Running a detector on files, in memory that does not grow with their number."""
