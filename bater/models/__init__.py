"""Classifiers: their architectures, loaders and weight noise, and `Model`, the form that detectors run."""
