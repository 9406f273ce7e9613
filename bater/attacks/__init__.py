"""Attacks through Foolbox, on a network with noisy weights."""
