"""Rewrites the lists in the C and C++ sources that follow from other files.

Run it after adding a public header, a plan type, or one of InfiniCore's operators. With --check it
changes nothing, and fails if a list is out of date.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIST = re.compile(r"(?<=Written by scripts/lists\.py\. \*/\n).*?(?=/\* End of the list)", re.S)


def lists() -> dict[str, list[str]]:
    """The lines of each file's list."""
    public = sorted((ROOT / "include/infiniop/ops").glob("*.h"))
    declared = "".join(header.read_text() for header in public)
    queries = re.findall(r"infiniopGet(\w+)WorkspaceSize\(", declared)
    destructors = re.findall(r"infiniopDestroy(\w+)Descriptor\(", declared)
    plans = {
        plan: header.name
        for header in sorted((ROOT / "src/ops").glob("*.h"))
        for plan in re.findall(
            r"^struct (\w+Plan) :(?:(?!^}).)*\bArgs\b", header.read_text(), re.M | re.S
        )
    }
    return {
        "include/infiniop.h": [f'#include "infiniop/ops/{header.name}"' for header in public],
        "src/ops/plans.def": [f"INFINIOP_PLAN({plan})" for plan in plans],
        "src/core/backend.cc": [f'#include "ops/{name}"' for name in sorted(set(plans.values()))],
        "src/ops/compat/infinicore_names.cc": [
            f"{'QUERY_AND_DESTRUCTOR' if name in queries else 'DESTRUCTOR'}({name})"
            for name in sorted(destructors)
        ],
    }


def main(check: bool) -> None:
    for name, lines in lists().items():
        old = (ROOT / name).read_text()
        before, after = LIST.split(old)
        new = before + "".join(f"{line}\n" for line in lines) + after
        if new != old and check:
            raise SystemExit(f"{name} is out of date: run `python3 scripts/lists.py`")
        if new != old:
            (ROOT / name).write_text(new)


if __name__ == "__main__":
    main(sys.argv[1:] == ["--check"])
