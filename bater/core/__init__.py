"""What every other package builds on: errors, stored files, seeds, devices, progress and clusters."""
