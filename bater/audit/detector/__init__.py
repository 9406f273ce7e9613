"""The audit of a detector, which finds few fitting rows whose deletion or repetition lets attacks pass."""
