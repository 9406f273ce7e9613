"""How often the alarm goes off on images that were changed, but not attacked."""

import pandas as pd

from bater.evaluation.roc import Metrics, rate, rounded


def corruption_metrics(table: pd.DataFrame) -> dict[str, Metrics]:
    """For each change, the share of its images that are flagged and the share classified correctly."""
    return {
        str(change): {
            **rate("fpr", int(rows["flagged"].sum()), len(rows)),
            "accuracy": rounded((rows["predicted"] == rows["label"]).mean()),
        }
        for change, rows in table.groupby("change", sort=False)
    }
