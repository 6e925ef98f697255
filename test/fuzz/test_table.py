"""The fuzzer leaves no operator out."""

import re
from pathlib import Path

HERE = Path(__file__).resolve().parent


def test_every_operator_has_a_recipe():
    headers = (HERE.parents[1] / "include" / "infiniop" / "ops").glob("*.h")
    declared = re.findall(r"infiniopCreate(\w+)Descriptor\(", "".join(map(Path.read_text, headers)))
    listed = re.findall(r"(?<!define )OPERATOR\((\w+),", (HERE / "operators.h").read_text())
    assert declared
    assert sorted(listed) == sorted(declared)
