"""Attacks. `standard` ones ignore the detector, `adaptive` ones know it, and both run through `runner`."""
