"""Every module or package in this folder is a suite, found by its name. It defines:

TABLES  Functions that take a `Bench` and yield a table's rows. A function's name is the table's,
        and its docstring the caption.
PAGE    The page under docs/ where `--publish` fills the space between `<!-- SUITE.TABLE -->` and
        `<!-- end -->`, for each table and for `SUITE.machine`.
PEERS   The distributions that it compares with, whose versions are reported.
chart   Optional: takes the tables by name and returns the matplotlib figure for docs/SUITE.svg.
"""
