"""`bater audit`: from a user's table to the rows that flip a regression's coefficient."""
