"""Measurements. Run each from the project's root after `dvc repro`, as `python -m benchmarks.NAME`."""
