"""Results as Markdown tables and a chart. `results` is by database, then by run."""

from .plan import AT_MOST, RUNS, TARGETS

CHARTED = ("unchanged", "floor", "declared", "methods", "icv", "django", "static")


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def print_figures(results):
    def cells(name):
        return [
            f"{r[name]['seconds']:.2f} s, {r[name]['megabytes']:.0f} MB" for r in results.values()
        ]

    names = next(iter(results.values()))
    print_table(["Work", *results], [[RUNS[name].label, *cells(name)] for name in names])


def print_targets(results):
    """Returns whether all that could be judged are met."""
    rows, all_met = [], True
    for label, unit, first, second, side, bound in TARGETS:
        cells = []
        for runs in results.values():
            if first in runs and (second is None or second in runs):
                figure = runs[first][unit] / (runs[second][unit] if second else 1)
                met = figure <= bound if side == AT_MOST else figure >= bound
                all_met &= met
                cells.append(f"{figure:.3g}" + ("" if met else " (missed)"))
        if cells:
            rows.append([label, f"{side} {bound}", *cells])
    print_table(["Figure", "Target", *results], rows)
    return all_met


def draw_chart(runs, rows, path):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    names = sorted(runs.keys() & CHARTED, key=lambda name: -runs[name]["seconds"])
    labels = [RUNS[name].label for name in names]
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    colours = ["#0c4b33" if label.startswith("Ours") else "#a8b0ac" for label in labels]
    bars = axes.barh(labels, [runs[name]["seconds"] for name in names], color=colours)
    axes.bar_label(bars, fmt="%.1f s", padding=3)
    axes.set_xlabel(f"Seconds for {rows:,} URLs")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
