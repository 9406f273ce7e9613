"""Fitting a posterior by the ELBO."""
