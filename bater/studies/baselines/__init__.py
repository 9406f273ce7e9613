"""The published detectors that ours are compared with. Each is a signal, loaded by its file's name."""
