"""Every module or package in this folder is a suite, found by its name. It defines:

TABLES  Functions that take a `Bench` and yield a table's rows. A function's name is the table's,
        and its docstring the caption.
PEERS   The distributions that it compares with, whose versions are reported.
"""
