"""Ordinary networks, their Gaussian posteriors, and fixed draws from those."""
