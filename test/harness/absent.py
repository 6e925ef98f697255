"""The names that libinfiniop exports only so that InfiniCore's clients load."""

import re

from harness.process import ROOT

_WITHOUT_WORKSPACE = ["infiniopCreate{}Descriptor", "infiniop{}", "infiniopDestroy{}Descriptor"]
_FORMS = {
    "CALL": ["{}"],
    "WITHOUT_WORKSPACE": _WITHOUT_WORKSPACE,
    "OPERATOR": [*_WITHOUT_WORKSPACE, "infiniopGet{}WorkspaceSize"],
}
_LINES = re.findall(r"^(\w+)\((\w+)\)$", (ROOT / "src/ops/compat/absent.def").read_text(), re.M)

ABSENT = {form.format(name) for kind, name in _LINES for form in _FORMS[kind]}
