"""Fitting a posterior over the weights by maximising the evidence lower bound (ELBO)."""
