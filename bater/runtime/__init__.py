"""The parts of a detector that need no PyTorch: decoding, preprocessing, saved files and calibration."""
