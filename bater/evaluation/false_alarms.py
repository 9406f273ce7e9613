"""How often the alarm goes off on images that were changed, but not attacked."""

import pandas as pd

from bater.evaluation.roc import Figures, rate, rounded


def harmless_figures(table: pd.DataFrame) -> dict[str, Figures]:
    """For each change, the share of its images that are flagged and the share classified correctly."""
    return {
        str(change): {
            **rate("fpr", int(rows["flagged"].sum()), len(rows)),
            "accuracy": rounded((rows["predicted"] == rows["label"]).mean()),
        }
        for change, rows in table.groupby("change", sort=False)
    }
