"""Figures about a detector, on images that it was not fitted on."""
