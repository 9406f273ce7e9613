"""`bater audit`: from a user's table to the rows that flip a regression's coefficient."""

from bater.audit.table.frame import read_table

__all__ = ["read_table"]
