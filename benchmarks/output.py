"""Results as Markdown tables and a chart. `results` is by database, then by run."""

from .plan import AT_MOST

CHARTED = (
    "Ours, declared",
    "Ours, a class with plain methods",
    "django-icv-sitemaps",
    "django-static-sitemaps",
    "Django, a class with plain methods",
)


def cell(figures):
    parts = []
    if seconds := figures.get("seconds"):
        parts.append(f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms")
    if "megabytes" in figures:
        parts.append(f"{figures['megabytes']:.0f} MB")
    return ", ".join(parts)


def print_table(headings, rows):
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def print_figures(runs, results):
    rows = []
    for run in sorted(runs, key=lambda run: ("urls" not in run.arguments, run.table)):
        size = f"{run.arguments['urls']:,}" if "urls" in run.arguments else ""
        cells = [cell(each.get(run, {})) for each in results.values()]
        if any(cells):
            rows.append([run.label, size, run.storage, *cells])
    print_table(["Work", "Rows listed", "Shards in", *results], rows)


def print_targets(groups, results):
    """Returns whether all that could be judged are met."""
    rows, all_met = [], True
    for name, targets in groups.items():
        for target in targets:
            figures = [_figure(target, each) for each in results.values()]
            all_met &= all(_is_met(target, figure) for figure in figures)
            cells = [_judged(target, figure) for figure in figures]
            if any(cells):
                bound = f"{target.side} {target.bound}" if target.side else ""
                rows.append([name, target.label, bound, *cells])
    print_table(["Group", "Figure", "Target", *results], rows)
    return all_met


def _figure(target, figures):
    if target.parts:
        return target.combine([_figure(part, figures) for part in target.parts])
    if target.run not in figures:
        return None
    divisor = figures[target.over][target.figure] if target.over else 1
    return target.factor * figures[target.run][target.figure] / divisor


def _is_met(target, figure):
    if figure is None or target.side is None:
        return True
    return figure <= target.bound if target.side == AT_MOST else figure >= target.bound


def _judged(target, figure):
    if figure is None:
        return ""
    return f"{figure:.3g}" + ("" if _is_met(target, figure) else " (missed)")


def draw_chart(figures, path):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart"})
    urls = next(run.table for run in figures if run.label == CHARTED[-1])
    charted = [run for run in figures if run.label in CHARTED and run.table == urls]
    seconds = {run.label: figures[run]["seconds"] for run in charted}
    labels = sorted(seconds, key=seconds.get, reverse=True)
    figure = Figure(figsize=(8, 2.5), layout="constrained")
    axes = figure.subplots()
    colours = ["#0c4b33" if label.startswith("Ours") else "#a8b0ac" for label in labels]
    bars = axes.barh(labels, list(map(seconds.get, labels)), color=colours)
    axes.bar_label(bars, fmt="%.1f s", padding=3)
    axes.set_xlabel(f"Seconds for {urls:,} URLs")
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
