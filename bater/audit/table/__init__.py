"""`bater audit`: from a user's table to the rows that flip a regression's coefficient."""

from bater.audit.table.reading import read_table

__all__ = ["read_table"]
