"""Detection methods, and the calibrated detector that users ship."""
