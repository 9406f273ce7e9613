"""Attacks on the classifier by someone who does not know that there is a detector."""
