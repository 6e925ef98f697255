"""What the cases add to their random calls: extreme values, and sizes that take rare paths."""

import numpy as np
import pytest

from cases import CASES
from cases.support.calls import Source
from cases.support.declare import CHECKS, NON_TEMPORAL, SPECIAL
from harness import CPUS, LAYOUTS
from harness.operators import ON_EACH_ISA, check_in_place, every_entry
from reference.dtypes import BF16, F16, F32, convert

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@every_entry(SPECIAL)
def test_special_calls(function):
    for name, call in function():
        source, case = Source.seeded(0, (1,)), CASES[name]
        for target, layout in zip(CPUS, LAYOUTS, strict=False):
            outs = call.run(target, case.c_name, source.outputs(call), layout=layout)
            call.check_all(outs)
        check_in_place(case, call, outs, CPUS[-1])


@every_entry(CHECKS)
def test_from_python(function):
    for op in ON_EACH_ISA:
        function(op)


@pytest.mark.parametrize("dtype", [F16, F32], ids=str)
@every_entry(NON_TEMPORAL)
def test_an_output_above_16_mib_is_what_a_small_one_is(function, dtype):
    small = Source.seeded(0).values((7, 1031), dtype, edges=False)  # Rows straddle cache lines.
    x, raw = np.tile(small, (2400 // dtype.itemsize, 1)), f"u{dtype.itemsize}"
    assert x.nbytes > 16 << 20
    for op in ON_EACH_ISA:
        expected, store = np.empty_like(small), np.full(x.size + 65, 77, raw)
        function(op, small, expected)
        function(op, x, store[1:-64].view(dtype).reshape(x.shape))
        assert (store[1:-64].reshape(-1, small.size) == expected.view(raw).ravel()).all()
        assert store[0] == 77 and (store[-64:] == 77).all()


def test_the_reference_conversion_on_known_values():
    near_a_tie, outside = [1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-8], [-1e9, -1.9, np.nan, 127.9, 128]
    assert convert(np.array(near_a_tie), BF16).tolist() == [1 + 2**-7, 1]
    assert convert(np.array(outside), np.int8).tolist() == [-128, -1, 0, 127, 127]
