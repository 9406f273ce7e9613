"""The smoothed detectors' certified and empirical robustness, as tables and as lines for the terminal."""

from typing import Any

import pandas as pd

from bater.report.wording import percent


def smoothing_tables(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return a table for each noise level: the values that its rows share, and the rows under `radii`."""
    each = (own.sort_values("radius").to_dict("records") for _, own in rows.groupby("noise"))
    return [{**own[0], "radii": own} for own in each]


def smoothing_lines(rows: pd.DataFrame) -> list[str]:
    """Return lines for the terminal on each smoothed detector, and on each radius that it was tested at."""
    lines = []
    for table in smoothing_tables(rows):
        lines.append(
            f"smoothed with noise {table['noise']:g}: accuracy {percent(table['accuracy'])}, "
            f"false alarms {percent(table['fpr'])}. {table['fewest_votes']} of {table['votes']} votes pass, "
            f"and {table['draws']:,} draws can certify at most L2 {max(0, table['largest_radius']):.2f}"
        )
        lines += [
            f"  L2 {row['radius']:g}: {percent(row['certified'])} of {row['n']:,} images certified, "
            f"{percent(row['held'])} held against the attack, {row['broken']} certified ones evaded"
            for row in table["radii"]
        ]
    return lines
