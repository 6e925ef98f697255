"""Adds the native libraries to the wheel."""

import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # hatchling loads this file by its path, so its neighbours cannot be imported.
        native = runpy.run_path(str(Path(self.root, "scripts", "native_build.py")))
        self._scratch = tempfile.TemporaryDirectory(prefix="infiniop-")
        scratch = Path(self._scratch.name)
        editable = version == "editable"
        package = native["PACKAGE"] if editable else scratch / "infiniop"
        files = native["install_afresh"](package)
        if not editable:
            build_data["force_include"] |= {str(f): str(f.relative_to(scratch)) for f in files}
        # cffi's ABI mode ties the wheel to a platform, but not to a Python version.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
