"""Runs the suites that the command line names."""

import argparse
import importlib
import inspect
import pkgutil
import re

from . import machine, publish, results, suites
from .bench import Bench


def parse_options() -> argparse.Namespace:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/bench", allow_abbrev=False)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(known)} (default: all)")
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--only", default="", metavar="PATTERN", help="a regex, searched in 'SUITE.TABLE CASE'")
    add("--no-peers", action="store_true", help="neither install nor run other libraries")
    add("--publish", action="store_true", help="save the results, then do as --chart does")
    add("--chart", action="store_true", help="time nothing; redo the pages from the saved results")
    options = parser.parse_args()

    options.suites = options.suites or known
    if unknown := [name for name in options.suites if name not in known]:
        parser.error(f"no suite is called {unknown[0]}; there are: {', '.join(known)}")
    if options.publish and (options.quick or options.only or options.no_peers):
        parser.error("--publish needs a full run")
    try:
        options.only = re.compile(options.only, re.I)
    except re.error as error:
        parser.error(f"--only: {error}")
    return options


def run_suite(name: str, options: argparse.Namespace) -> results.Results:
    suite = importlib.import_module(f"{suites.__name__}.{name}")
    setup = machine.describe(() if options.no_peers else suite.PEERS)
    print(results.heading(name, setup), flush=True)

    tables: dict[str, results.Table] = {}
    for table in suite.TABLES:
        key = f"{name}.{table.__name__}"
        if rows := list(table(Bench(key, options.only, options.quick, not options.no_peers))):
            tables[table.__name__] = {"caption": inspect.getdoc(table) or "", "rows": rows}
            print(results.section(key, tables[table.__name__]), flush=True)
    return {"setup": setup, "tables": tables}


def main() -> None:
    options, table_count = parse_options(), 0
    if options.chart and not options.publish:
        publish.publish()
        return
    for name in options.suites:
        found = run_suite(name, options)
        table_count += len(found["tables"])
        if options.publish:
            results.save(name, found)
    if table_count == 0:
        raise SystemExit(f"no case matches {options.only.pattern!r}")
    if options.publish:
        publish.publish()


if __name__ == "__main__":
    main()
