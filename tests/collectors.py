"""An OpenTelemetry collector for a world, and the extra that sends to it."""

import compileall
import json
import shutil
from importlib.util import find_spec
from pathlib import Path

from world import PYTHON, wait_for

from shellguard.system.bootstrap import OTLP_LIBRARIES


def install_extra(installation):
    for spec in map(find_spec, OTLP_LIBRARIES):
        if spec.submodule_search_locations:
            source = next(iter(spec.submodule_search_locations))
            shutil.copytree(source, installation.library / spec.name, dirs_exist_ok=True)
            compileall.compile_dir(installation.library / spec.name, quiet=1)
        else:
            shutil.copy(spec.origin, installation.library)


class Collector:
    def __init__(self, world, port=4318):
        self._world, self._port = world, port
        self.url = f"http://localhost:{port}"
        self.folder = world.mkdir("~/collector")
        self.answer("")

    def start(self, *certificate):
        source = Path(__file__).with_name("collector_server.py").read_text()
        argv = [PYTHON, self._world.write("~/collector/server.py", source), self.folder, self._port, *certificate]
        self._world.serve("env", f"PYTHONPATH={self._world.installation.library}", *argv, port=self._port)
        return self

    def answer(self, mode):
        self._world.write("~/collector/next", mode).replace(self.folder / "mode")

    def requests(self):
        path = self.folder / f"{self._port}.jsonl"
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    def records(self, event=None):
        records = [record for request in self.requests() for record in request["records"]]
        return [record for record in records if event is None or record["name"] == f"shellguard.{event}"]

    def commands(self):
        return [record["attributes"]["process.command_line"] for record in self.records("command")]

    def wait_for_trail(self):
        """The records, once they are as many as the local trail's."""
        count = len(self._world.log())
        wait_for(lambda: len(self.records()) >= count)
        return self.records()
