"""Measures us beside the floor and the peers. Exits with 1 if a target is missed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from urllib.parse import urlsplit

from . import output
from .parsing import parser_scaling
from .plan import BASE, RUNS


def step(environment, name, app="", **arguments):
    command = [sys.executable, "-m", "benchmarks.child", name, json.dumps(arguments)]
    return json.loads(subprocess.check_output(command, env={**environment, "BENCH_APPS": app}))


def measure(environment, run, rows):
    result = step(environment, "measure", run.app, contender=run.contender, **run.arguments)
    counted = (result["urls"], result["images"], result["videos"])
    expected = (rows, rows * run.images_per_row, round(rows * run.videos_per_row))
    if counted != expected:
        sys.exit(f"{run.label} wrote {counted} URLs, images and videos in place of {expected}.")
    if run.arguments.get("section") == "declared":
        result["queries"] = step(environment, "view_queries")
    print(f"{run.label}: {result['seconds']:.2f} s", file=sys.stderr)
    return result


def measure_all(url, runs, base_rows):
    results = {name: [] for name in runs}
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "DJANGO_SETTINGS_MODULE": "benchmarks.settings",
            "BENCH_DATABASE": url,
            "BENCH_SCRATCH": scratch,
        }
        step(environment, "create")
        try:
            for scale in sorted({run.scale for run in runs.values()}):
                rows = round(base_rows * scale)
                step(environment, "grow", rows=rows, with_media=scale <= BASE)
                # In turns, so that a slow minute of the machine hits every contender.
                for turn in range(max(run.repeats for run in runs.values())):
                    for name, run in runs.items():
                        if run.scale == scale and turn < run.repeats:
                            results[name].append(measure(environment, run, rows))
        finally:
            step(environment, "destroy")
    return {name: min(tries, key=lambda r: r["seconds"]) for name, tries in results.items()}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("databases", nargs="*", metavar="URL", default=["sqlite://:memory:"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", action="append", choices=RUNS, help="May be repeated.")
    parser.add_argument("--chart", metavar="SVG", help="Draw the first database's times.")
    options = parser.parse_args()
    runs = {name: run for name, run in RUNS.items() if name in (options.only or RUNS)}
    results = {urlsplit(u).scheme: measure_all(u, runs, options.rows) for u in options.databases}
    output.print_figures(results)
    all_met = output.print_targets(results)
    if not options.only:
        print(parser_scaling())
    if options.chart:
        output.draw_chart(next(iter(results.values())), options.rows, options.chart)
    sys.exit(0 if all_met else 1)


main()
