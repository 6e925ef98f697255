"""Each way in which this code once disagreed with Cambricon's manuals is put back, and must fail.

A fault is a file of src/bang, its present text, the faulty text, and the words of the failure.
"""

import shutil
import subprocess

import pytest

from harness import ROOT, SIMULATED, run

pytestmark = [
    pytest.mark.xdist_group("bang_faults"),
    pytest.mark.unsanitized("it builds a program of its own"),
    pytest.mark.skipif(not SIMULATED, reason="built for a card"),
]

KERNEL = "random_sample.mlu.cc"  # as the build rewrites it for a host compiler

REFUSED_BY_THE_COMPILER = {
    "an overload that cncc lacks": (
        "kernels/argmax.h",
        "__bang_ge_scalar(flags, flags, kLeastNanBits,",
        "__bang_gt_scalar(flags, flags, kLeastNanBits - 1,",
        "cannot convert 'int32_t*' {aka 'int*'} to 'float*'",
    ),
    "an intrinsic that the MLU370 lacks": (
        "kernels/weights.h",
        "return sum;",
        "return __bang_sum(values, size);",
        "'__bang_sum' was not declared",
    ),
    "a 64-bit scalar": (
        "kernels/random_sample.h",
        "int32_t row_step",
        "int64_t row_step",
        "attempt to use poisoned",
    ),
}

# The texts are expressions, so that one program can hold both and choose as it runs.
CAUGHT_AS_IT_RUNS = {
    "integers counted as floats": (
        "kernels/argmax.h",
        "__bang_count(flags, tile.size)",
        "__bang_count(task.mask, tile.size)",
        "other values than 0 and 1 of its type",
    ),
    "one code for unfinished work": (
        "driver.cc",
        "int(code) == kBusy",
        "false",
        "cnrtQueryNotifier failed with code 632014",
    ),
    "the kernels' time for the elapsed time": (
        "driver.cc",
        "INFINIOP_CNRT(cnrtNotifierElapsedTime, notifier(start), notifier(end), &milliseconds)",
        "(INFINIOP_CNRT(cnrtNotifierDuration, notifier(start), notifier(end), &milliseconds),"
        " void(milliseconds /= 1000))",
        "idle time did not count",
    ),
    "no barrier between jobs": (KERNEL, "__sync_all_ipu()", "void()", "race in SRAM"),
    "one null queue for all threads": (
        "sim/cnrt.cc",
        "own_null_queue = new_handle<cnrtQueue_t>()",
        "own_null_queue = cnrtQueue_t(-1)",
        "two threads share a null queue",
    ),
    "a result over the second source": (
        "kernels/pool.h",
        "__bang_and(task.mask, task.mask, task.packed, tile.size)",
        "__bang_and(task.mask, task.packed, task.mask, tile.size)",
        "a later source than the first",
    ),
    "no sync before a scalar load": ("kernels/pool.h", "__sync_compute()", "void()", "a NaN"),
    "subnormals compared as floats": (
        "kernels/pool.h",
        "flush(task, logits, size)",
        "void()",
        "a subnormal or -0",
    ),
}


def copy_sources(folder):
    rewritten = list(ROOT.glob(f"build/.gens/infiniop/linux/*/*/src/bang/kernels/{KERNEL}"))
    if not rewritten:
        pytest.skip("scripts/build rewrites the kernel")
    sources = shutil.copytree(ROOT / "src/bang", folder / "bang")
    shutil.copy(max(rewritten, key=lambda path: path.stat().st_mtime), sources)
    return sources


def edit(path, old, new):
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def complaints(sources, *arguments):
    """What g++ has against the sources."""
    folders = [sources, sources.parent, sources / "sim/include", ROOT / "src", ROOT / "include"]
    command = ["env", "LC_ALL=C", "g++", "-std=c++17", *(f"-I{f}" for f in folders), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def test_the_compiler_refuses(tmp_path):
    sources = copy_sources(tmp_path)
    command = "-fsyntax-only", "-D__BANG_ARCH__=372", sources / KERNEL
    assert complaints(sources, *command) == ""
    for file, sound, faulty, _ in REFUSED_BY_THE_COMPILER.values():
        edit(sources / file, sound, faulty)
    errors = complaints(sources, *command)
    assert [name for name, fault in REFUSED_BY_THE_COMPILER.items() if fault[3] not in errors] == []


@pytest.mark.parametrize(("names", "chosen"), [("0b001", ""), ("0b011", "_V2"), ("0b100", "_V3")])
def test_each_release_has_its_newest_copy_called(tmp_path, names, chosen):
    built = tmp_path / "driver.o"
    options = f"-DINFINISIM_ASYNC_COPIES={names}", "-c", ROOT / "src/bang/driver.cc", "-o", built
    assert complaints(ROOT / "src/bang", *options) == ""
    assert f"cnrtMemcpyAsync{chosen}(" in run("nm", "--undefined-only", "--demangle", built)


@pytest.fixture(scope="module")
def failure(tmp_path_factory):
    """Runs put_back.cc with a fault, and returns the message of its first failure."""
    sources = copy_sources(tmp_path_factory.mktemp("faults"))
    for name, (file, sound, faulty, _) in CAUGHT_AS_IT_RUNS.items():
        edit(sources / file, sound, f'(mistake == "{name}" ? ({faulty}) : ({sound}))')
    program = sources / "put_back"
    options = "-D__BANG_ARCH__=592", "-ffunction-sections", "-Wl,--gc-sections", "-o", program
    assert complaints(sources, *options, ROOT / "test/bang/put_back.cc") == ""
    # An odd seed makes CNRT answer cnrtErrorBusy.
    settings = {"INFINIOP_BANG_SIMULATOR_SEED": "1", "INFINIOP_BANG_SIMULATOR_ARCH": "mtp_592"}
    return lambda fault: run(program, fault, env=settings)


def test_the_program_passes_without_a_fault(failure):
    assert failure("none") == ""


@pytest.mark.parametrize("fault", CAUGHT_AS_IT_RUNS)
def test_the_simulator_catches(failure, fault):
    assert CAUGHT_AS_IT_RUNS[fault][3] in failure(fault)
