"""A picture of a probe's table."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from factbench.errors import UserError
from factbench.files import atomic_write

from .report import ProbeTable


def draw(table: ProbeTable, label: str, file: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    if table.layers:
        for (name, values), marker in zip(table.rows.items(), "osD^v<>Px", strict=False):
            axes.plot(table.layers, values, marker=marker, markersize=4, label=name)
        axes.set(xlabel="layer", ylabel=table.unit)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside right center", frameon=False)
    else:
        bars = axes.barh(list(table.rows), [value for (value,) in table.rows.values()])
        axes.bar_label(bars, fmt="{:.0%}", padding=3)
        axes.set(xlabel=table.unit, xlim=(0, 1.1))
        axes.invert_yaxis()
    if table.unit == "exact":
        (axes.yaxis if table.layers else axes.xaxis).set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{table.title}\n{label}", fontsize=11, parse_math=False)
    try:
        with atomic_write(file) as stream:
            figure.savefig(stream, format="png", dpi=130)
    except OSError as error:
        raise UserError(f"Cannot write {file}: {error.strerror}.") from error
