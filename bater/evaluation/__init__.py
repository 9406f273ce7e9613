"""A detector's metrics, measured on images that it was not fitted on."""
