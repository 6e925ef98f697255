"""Runs the suites that the command line names."""

import argparse
import importlib
import inspect
import pkgutil
import re

from . import machine, publish, suites
from .bench import Bench
from .table import Row, markdown


def parse_options() -> argparse.Namespace:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/bench", allow_abbrev=False)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(known)} (default: all)")
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--only", default="", metavar="PATTERN", help="a regex, searched in 'SUITE.TABLE CASE'")
    add("--no-peers", action="store_true", help="neither install nor run other libraries")
    add("--chart", action="store_true", help="redraw docs/SUITE.svg")
    add("--publish", action="store_true", help="rewrite the tables under docs/, and the chart")
    options = parser.parse_args()

    options.suites = options.suites or known
    if unknown := [name for name in options.suites if name not in known]:
        parser.error(f"no suite is called {unknown[0]}; there are: {', '.join(known)}")
    if (options.chart or options.publish) and (options.quick or options.only or options.no_peers):
        parser.error("--chart and --publish need a full run")
    try:
        options.only = re.compile(options.only, re.I)
    except re.error as error:
        parser.error(f"--only: {error}")
    return options


def run_suite(name: str, options: argparse.Namespace) -> int:
    """Returns the number of tables printed."""
    suite = importlib.import_module(f"{suites.__name__}.{name}")
    setup = machine.describe(() if options.no_peers else suite.PEERS)
    print(f"# {name}\n\n{setup}", flush=True)

    tables: dict[str, list[Row]] = {}
    blocks = {f"{name}.machine": setup}
    for table in suite.TABLES:
        key = f"{name}.{table.__name__}"
        if rows := list(table(Bench(key, options.only, options.quick, not options.no_peers))):
            tables[table.__name__] = rows
            blocks[key] = f"{inspect.getdoc(table)}\n\n{markdown(rows)}"
            print(f"\n## {key}\n\n{blocks[key]}", flush=True)

    if options.publish:
        publish.fill_page(suite.PAGE, blocks)
    if (options.chart or options.publish) and hasattr(suite, "chart"):
        publish.save_chart(name, suite.chart(tables))
    return len(tables)


def main() -> None:
    options = parse_options()
    if sum(run_suite(name, options) for name in options.suites) == 0:
        raise SystemExit(f"no case matches {options.only.pattern!r}")


if __name__ == "__main__":
    main()
