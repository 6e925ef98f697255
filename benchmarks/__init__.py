"""The benchmarks behind scripts/bench. suites/__init__.py says how to add one."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "build" / "benchmarks"
