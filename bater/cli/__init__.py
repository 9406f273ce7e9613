"""The bater command."""
