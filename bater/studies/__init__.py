"""Comparisons with published work: the baselines, other defences, and the papers' experiments."""
