"""Ordinary networks, Gaussian posteriors over their weights, and ensembles of fixed draws."""
