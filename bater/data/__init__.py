"""Reading, checking, splitting and storing of the user's data sets."""
