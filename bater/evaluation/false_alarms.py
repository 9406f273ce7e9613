"""How often the alarm goes off on images with benign corruptions."""

import pandas as pd

from bater.evaluation.roc import Metrics, rate, rounded


def corruption_metrics(table: pd.DataFrame) -> dict[str, Metrics]:
    """For each corruption, the share of its images that are flagged and the share classified correctly."""
    return {
        str(corruption): {
            **rate("fpr", int(rows["flagged"].sum()), len(rows)),
            "accuracy": rounded((rows["predicted"] == rows["label"]).mean()),
        }
        for corruption, rows in table.groupby("change", sort=False)
    }
