"""Measures us beside the floor and the peers. Exits with 1 if a target is missed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from functools import partial

from . import output, plan
from .awake import cores_kept_awake

ON_REQUEST = "huge"
VENDORS = {"sqlite": "SQLite", "postgres": "PostgreSQL", "postgresql": "PostgreSQL"}
VENDORS["mysql"] = "MariaDB"  # only for the runs that name it


def step(environment, function, setup=None, **arguments):
    command = [sys.executable, "-m", "benchmarks.child", function, json.dumps(arguments)]
    environment = environment | {"BENCH_SETUP": json.dumps(setup or {})}
    return json.loads(subprocess.check_output(command, env=environment))


def measure_all(url, runs, options):
    """The figures of each run's quickest turn."""
    with tempfile.TemporaryDirectory(prefix="suave_sitemap_bench_") as scratch:
        environment = {
            **os.environ,
            "AWS_EC2_METADATA_DISABLED": "true",
            "DJANGO_SETTINGS_MODULE": "benchmarks.settings",
            "BENCH_CLOCK": "cpu" if options.cpu else "wall",
            "BENCH_DATABASE": url,
            "BENCH_SCRATCH": scratch,
        }
        do, tries = partial(step, environment), {run: [] for run in runs}
        do("child.create")
        try:
            for size in sorted({run.table for run in runs}):
                of_this_size = [run for run in runs if run.table == size]
                for run, figures in measure_at(do, size, of_this_size, options.once):
                    tries[run].append(figures)
        finally:
            do("child.destroy")
    return {run: min(each, key=lambda f: f.get("seconds", 0)) for run, each in tries.items()}


def measure_at(do, size, runs, once):
    started = time.monotonic()
    body_bytes = 0 if all(run.setup.get("no_bodies") for run in runs) else 300
    needs = {
        "with_media": any(run.needs_media for run in runs),
        "with_posts": any("shape" in run.setup for run in runs),
    }
    do("data.grow", urls=size, body_bytes=body_bytes, **needs)
    for package in dict.fromkeys(run.setup["package"] for run in runs if "package" in run.setup):
        do("packages.fill", {"package": package}, urls=size)
    print(
        f"Filled the table for {size:,} URLs [{time.monotonic() - started:.0f} s]", file=sys.stderr
    )
    # Those with as many sites in a row, since each count takes a first build.
    runs = sorted(runs, key=lambda run: run.arguments.get("count", 0))
    # In turns, so that a slow minute of the machine hits every contender.
    for turn in range(1 if once else max(run.repeats for run in runs)):
        for run in (run for run in runs if turn < run.repeats):
            started = time.monotonic()
            # Not for all, since it slows a build's two threads by a tenth.
            with cores_kept_awake() if run.is_of_small_queries else nullcontext():
                figures = do(run.function, run.setup, **run.arguments)
            took = time.monotonic() - started
            print(f"{run.label}: {output.cell(figures)} [{took:.0f} s]", file=sys.stderr)
            yield run, figures


def vendor_of(url):
    if (scheme := url.partition(":")[0]) not in VENDORS:
        sys.exit(f"Give a sqlite://, postgres:// or mysql:// URL, not {scheme}://.")
    return VENDORS[scheme]


def parse_options():
    names = list(plan.groups(1))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("databases", nargs="*", metavar="URL", default=["sqlite://:memory:"])
    parser.add_argument(
        "--only", action="append", choices=names, help=f"Repeatable. Default: all but {ON_REQUEST}."
    )
    parser.add_argument("--scale", type=float, default=1, help="Multiplies every size.")
    parser.add_argument("--once", action="store_true", help="Repeat no measurement.")
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, for a busy machine.")
    parser.add_argument("--chart", metavar="SVG", help="Draw the first database's times.")
    options = parser.parse_args()
    options.only = options.only or [name for name in names if name != ON_REQUEST]
    if options.chart and not {"classes", "peers"} <= set(options.only):
        parser.error("--chart needs the groups classes and peers.")
    return options


def main():
    options = parse_options()
    groups = {
        name: each for name, each in plan.groups(options.scale).items() if name in options.only
    }
    targets = [target for group in groups.values() for target in group]
    runs = list(dict.fromkeys(run for each in targets for run in (each.run, each.over) if run))
    results = {}
    for vendor, url in {vendor_of(url): url for url in options.databases}.items():
        possible = [run for run in runs if vendor in run.vendors]
        results[vendor] = measure_all(url, possible, options)
    all_met = output.print_targets(groups, results)
    output.print_figures(runs, results)
    if options.chart:
        output.draw_chart(next(iter(results.values())), options.chart)
    sys.exit(0 if all_met else 1)


main()
