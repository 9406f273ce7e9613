"""Hidden activations over weight draws, reduced to what a detector needs."""
