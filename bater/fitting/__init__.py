"""From a model and tables of images to a fitted, calibrated detector."""
