"""The baseline detectors at full strength, beside the deployed one."""
