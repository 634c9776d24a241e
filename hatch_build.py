"""Builds the native client where there is a C compiler. Without it the Python client serves, so no failure is fatal."""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE, PROGRAM = "shellguard/client/native.c", "shellguard/client/native-client"


class NativeClient(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux":
            return
        self._folder = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        program = os.path.join(self.root, PROGRAM) if is_editable else os.path.join(self._folder.name, "client")
        compiler = [word for name in ("CC", "CFLAGS", "LDFLAGS") for word in shlex.split(os.environ.get(name, ""))]
        argv = [*([] if os.environ.get("CC") else ["cc"]), *compiler, "-std=gnu11", "-O2", "-o", program, SOURCE]
        try:
            subprocess.run(argv, cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The native client is not built, so the slower Python client will serve: {error}")
            return
        if not is_editable:
            build_data["force_include"][program] = PROGRAM
            build_data["pure_python"] = False
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
