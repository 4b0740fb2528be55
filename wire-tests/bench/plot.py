"""Draws the benchmark's ratios as a bar chart, for the option --plot."""

from matplotlib.figure import Figure


def draw(rows, path):
    """Saves a chart of the rows that have a target ratio. `rows` come from Row.as_json()."""
    rows = [row for row in reversed(rows) if row["least_ratio"] is not None]
    names = [row["work"].replace("`", "") for row in rows]
    ratios = [row["ratio"] for row in rows]

    figure = Figure(figsize=(9, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b7ea1" if row["met"] else "#c4622d" for row in rows]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.plot([row["least_ratio"] for row in rows], names, "k|", markersize=14, label="target")
    for name, row in zip(names, rows, strict=True):
        end = max(row["ratio"], row["least_ratio"], 1)
        axes.annotate(f"{row['ratio']:.3g}", (end, name), (6, -3), textcoords="offset points")

    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The baseline's cost over cellrun's")
    axes.margins(x=0.1)
    axes.use_sticky_edges = False
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(path, dpi=110)
