"""Recall against restraint."""

from matplotlib.figure import Figure

from factbench.support.progress import printable

from ..boards import Board
from ..formats.cells import meanings
from .captions import label, ours_note, styles, titled_figure


def draw_restraint(board: Board) -> Figure:
    panels, style = board.by_model(), styles(board)
    note = (
        f"Restraint: {meanings(board)['restraint']}. "
        f"Up and to the right is better. Lines are 95% intervals, and hollow points are unranked.{ours_note(board)}"
    )
    if any(len(row.seeds) == 1 for row in board.entries):
        note += " With one seed, an interval covers the questions only and is too narrow."
    heights = [max(2.8, 0.2 * len(each.entries)) for each in panels.values()]
    figure = titled_figure(board, sum(heights) + 0.6, note)
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for axes, (model, panel) in zip(grid.flat, panels.items(), strict=True):
        points, names = [], []
        for row in panel.entries:
            if row.restraint is None or row.score is None:
                continue
            x, y, own = 100 * row.restraint, 100 * row.score, style[row.method]
            faint = {"color": own["color"], "alpha": 0.45, "linewidth": 0.8}
            axes.plot([100 * each for each in row.intervals["restraint"]], [y, y], **faint)
            axes.plot([x, x], [100 * each for each in row.interval("score") or ()], **faint)
            face = own["color"] if row.rank else "white"
            points += axes.plot(x, y, linestyle="", markersize=5, markerfacecolor=face, zorder=3, clip_on=False, **own)
            names.append(label(row))
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="restraint (%)", ylabel="recall: score (%)")
        axes.set_title(printable(model), loc="left")
        axes.grid(color="0.92")
        axes.legend(points, names, loc="upper left", bbox_to_anchor=(1.02, 1), fontsize=7)
    return figure
