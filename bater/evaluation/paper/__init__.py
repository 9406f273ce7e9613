"""The experiments of the BATer paper, on a network and attacks that are already made."""
