"""Attacks by someone who has the whole deployed detector, its weight draws included."""
