"""The deployed detector beside the others that were fitted on the same images."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from bater.report.intervals import AUC, auc_panels, draw_rows
from bater.report.results import Results
from bater.report.style import INK, line_style
from bater.report.wording import short_title

ALL = "all"


def deployed_name(results: Results) -> str:
    return f"{results.description.method} (deployed)"


def compared(results: Results) -> dict[str, pd.DataFrame]:
    """Each detector's AUC on each attack. The highest mean comes first, whether it is deployed or not."""
    rows = results.experiments["detectors"]
    frames = {deployed_name(results): pd.DataFrame.from_dict(dict(results.metrics["detect"]), orient="index")}
    for name, own in rows[rows["fitted_on"] == ALL].groupby("detector", sort=False):
        frames[str(name)] = own.set_index("attack")
    aucs = {
        name: own.reindex(index=results.sampled_attacks, columns=AUC).astype(float)
        for name, own in frames.items()
    }
    means = pd.Series({name: own["auc"].mean() for name, own in aucs.items()})
    return {name: aucs[name] for name in means.sort_values(ascending=False, kind="stable").index}


def comparison_rows(results: Results) -> list[dict[str, Any]]:
    """A table row for each detector, with its mean AUC, its worst AUC and its AUC on each attack."""
    rows = []
    for name, aucs in compared(results).items():
        known = aucs.dropna(subset="auc").sort_values("auc", kind="stable")
        rows.append(
            {
                "name": name,
                "deployed": name == deployed_name(results),
                "mean": known["auc"].mean(),
                "judged": len(known),
                "worst": {"attack": known.index[0], **known.iloc[0].to_dict()} if len(known) else None,
                "attacks": aucs.to_dict("records"),
            }
        )
    return rows


def transfer_tables(results: Results) -> dict[str, dict[str, list[dict[Any, Any]]]]:
    """The AUC on each attack, keyed by detector and then by the one attack that it was fitted on."""
    rows = results.experiments["detectors"]
    return {
        str(name): {
            str(attack): row.set_index("attack").reindex(results.sampled_attacks)[AUC].to_dict("records")
            for attack, row in own.groupby("fitted_on", sort=False)
        }
        for name, own in rows[rows["fitted_on"] != ALL].groupby("detector", sort=False)
    }


def comparison_figure(results: Results) -> Figure:
    aucs, deployed = compared(results), deployed_name(results)
    lowest = pd.concat(aucs.values())["auc_low"].min()
    figure, panels = auc_panels([short_title(name) for name in results.sampled_attacks], list(aucs), lowest)
    for attack, axes in zip(results.sampled_attacks, panels, strict=True):
        rows = pd.DataFrame([own.loc[attack] for own in aucs.values()])
        colour = line_style(attack, results.attacks)["color"]
        axes.axhspan(
            *(list(aucs).index(deployed) + edge for edge in (-0.5, 0.5)), color=INK, alpha=0.08, lw=0
        )
        draw_rows(axes, rows, colour)
    return figure
