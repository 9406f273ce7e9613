"""The base of every other package: errors, stored files, seeds, progress bars and clusters."""
