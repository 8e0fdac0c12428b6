"""`recall`, `restraint` and `kept` over the updates, or over the number of facts."""

import pandas as pd
from matplotlib.figure import Figure

from factbench.spec.figures import KEPT, RECALL, RESTRAINT
from factbench.support.progress import printable

from .captions import figure_with

_AXES = {"updates": "updates of stage two", "facts": "facts taught"}


def draw_trend(table: pd.DataFrame, over: str, title: str) -> Figure:
    seeds, figures = table["seed"].nunique(), [name for name in (RECALL, RESTRAINT, KEPT) if table[name].notna().any()]
    note = f"Lines are means over {seeds} seeds, and bands their range." if seeds > 1 else "One seed."
    note += " Each point asks a sample of the questions." * (over == "updates")
    note += " The base model knew too little for kept." * (KEPT not in figures)
    figure = figure_with(title, 2.8, note)
    panels = figure.subplots(1, len(figures), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, figures, strict=True):
        for method, rows in table.groupby("method", sort=False):
            percent = (100 * rows[name]).groupby(rows[over]).agg(["min", "mean", "max"])
            (line,) = axes.plot(percent["mean"], marker="o", markersize=3, linewidth=1.2, label=printable(str(method)))
            axes.fill_between(percent.index, percent["min"], percent["max"], color=line.get_color(), alpha=0.15, lw=0)
        axes.set(title=name, xlabel=_AXES[over], ylim=(-2, 102))
        if over == "facts":
            axes.set_xscale("log")
            axes.set_xticks(sizes := sorted(set(table[over])), list(map(str, sizes)))
            axes.minorticks_off()
        axes.grid(color="0.92")
    panels[0].set_ylabel("percent")
    panels[-1].legend(loc="upper left", bbox_to_anchor=(1.02, 1), fontsize=7)
    return figure
