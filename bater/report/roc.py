"""ROC curves, whole and with the low false-alarm rates spread out."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from bater.evaluation.metrics import CLEAN, counted_scores
from bater.report.results import Results
from bater.report.style import INK, SHADE, WIDTH, line_style, log_ticks, notice
from bater.report.wording import auc, short_title


def roc_figure(results: Results) -> Figure:
    by_set = counted_scores(results.scores)
    clean = by_set.pop(CLEAN, None)
    if clean is None or not by_set:
        return notice("none: no attack succeeded, so there is no ROC curve")
    figure = Figure((WIDTH, 4.3 + 0.22 * ((len(results.attacks) + 4) // 3)), layout="constrained")
    whole, low = panels = figure.subplots(1, 2, sharey=True)
    chance = np.geomspace(0.5 / len(clean), 1, 100)
    for axes in panels:
        axes.plot(chance, chance, color=SHADE)
        axes.set_xlabel("clean images flagged")

    handles = []
    for attack in results.attacks:
        measured, style = results.metrics["detect"][attack], line_style(attack, results.attacks)
        if attack not in by_set:
            handles.append(Line2D([], [], label=f"{short_title(attack)}: none succeeded", **style))
            continue
        label = f"{short_title(attack)}: AUC {auc(measured['auc'])}, n = {measured['n_adversarial']:,}"
        handles.append(Line2D([], [], label=label, **style))
        is_attack = np.repeat([0, 1], [len(clean), len(by_set[attack])])
        fpr, tpr, _ = roc_curve(is_attack, np.concatenate([clean, by_set[attack]]))
        for axes in panels:
            axes.plot(fpr, tpr, **style)
            alarm = results.metrics["clean"]["fpr"], measured["flagged"]
            axes.plot(*alarm, "o", color=style["color"], markeredgecolor=INK, zorder=3)
    handles.append(Line2D([], [], color=SHADE, label="chance"))
    handles.append(Line2D([], [], color=INK, marker="o", fillstyle="none", ls="", label="the deployed alarm"))

    whole.set(title="All thresholds", xlim=(-0.02, 1), ylim=(0, 1.03), ylabel="successful attacks flagged")
    whole.xaxis.set_major_formatter(PercentFormatter(1))
    whole.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(
        handles=handles, loc="outside lower center", ncols=3, fontsize=9, columnspacing=1.2, handlelength=2.6
    )
    low.set(title="The same, on a log axis", xscale="log", xlim=(chance[0], 1))
    log_ticks(low.xaxis, as_percent=True)
    return figure
