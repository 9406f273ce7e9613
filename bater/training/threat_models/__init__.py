"""Channels: how a clean image becomes the one that is received."""
