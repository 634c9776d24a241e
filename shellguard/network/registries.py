"""The package registries that the user's own tools use. Nothing that an agent can write has a say."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import urlsplit

from shellguard.policy.rules.hosts import normalize_host, spell_host
from shellguard.policy.rules.paths import PathPolicy
from shellguard.system import locations

_VARIABLES = (
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX",
    "npm_config_registry", "NPM_CONFIG_REGISTRY", "GOPROXY",
)  # fmt: skip
_FILE_VARIABLES = ("PIP_CONFIG_FILE", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig")
_SETTING = re.compile(
    r"(?mi)^[ \t]*(?:(?:extra[-_])?index[-_]url|(?:@[\w.-]+:)?registry|index|url)[ \t]*[=:](.*(?:\n[ \t]+\S.*)*)"
)
_ASK_PIP = """
import glob, os, sys
sys.path += glob.glob(os.path.dirname(os.__file__) + "/ensurepip/_bundled/pip-*.whl")
sys.path += glob.glob("/usr/share/python-wheels/pip-*.whl")
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)
"""
_QUESTIONS = (("python3", "-I", "-c", _ASK_PIP), ("npm", "config", "get", "registry"), ("go", "env", "GOPROXY"))


def _hosts(text: str) -> list[str]:
    hosts = []
    for raw_url in re.findall(r"""https?://[^\s"',|]+""", text):
        with suppress(ValueError):
            url = urlsplit(raw_url)
            hosts.append(
                spell_host(normalize_host(url.hostname or ""), url.port or (80 if url.scheme == "http" else 443))
            )
    return hosts


class Registries:
    def __init__(self, path_policy: PathPolicy, environ: Mapping[str, str]) -> None:
        self._path_policy = path_policy
        self._environ = environ

    @cached_property
    def configured(self) -> list[str]:
        """From variables and configuration files, as HOST:PORT."""
        home, config = self._path_policy.home, locations.xdg(self._environ, "XDG_CONFIG_HOME", ".config")
        paths = [
            "/etc/pip.conf", "/etc/xdg/pip/pip.conf", f"{home}/.pip/pip.conf", f"{config}/pip/pip.conf",
            f"{home}/Library/Application Support/pip/pip.conf", "/etc/uv/uv.toml", f"{config}/uv/uv.toml", "/etc/npmrc",
            f"{home}/.npmrc", f"{home}/.cargo/config.toml",
            *(self._environ.get(name, "") for name in _FILE_VARIABLES),
        ]  # fmt: skip
        texts = [self._environ.get(name, "") for name in _VARIABLES]
        for path in paths:
            if os.path.isabs(path) and os.path.isfile(path) and not self._is_agents(path):
                with suppress(OSError), open(path, errors="replace") as file:
                    texts += _SETTING.findall(file.read(1 << 20))
        return _hosts(" ".join(texts))

    def _is_agents(self, path: str) -> bool:
        path_policy = self._path_policy
        is_private_tmp = path_policy.policy.sandbox.tmp == "session" and path_policy.is_scratch(os.path.realpath(path))
        return path_policy.agent_can_write(path) and not is_private_tmp

    @cached_property
    def _defaults(self) -> list[str]:
        """What the tools say themselves. Asking takes a second, so it waits for the first host that no rule lists."""
        import subprocess

        folders = [folder for folder in self._environ.get("PATH", "").split(":") if not self._is_agents(folder + "/x")]
        environment = {
            "PATH": ":".join(folder for folder in folders if folder.startswith("/")),
            "HOME": self._path_policy.home,
        }
        environment |= {
            "GOTOOLCHAIN": "local",
            "GOTELEMETRY": "off",
            "npm_config_logs_max": "0",
            "npm_config_update_notifier": "false",
        }
        if self._is_agents(self._path_policy.home + "/.npmrc"):
            environment["HOME"] = "/"
        answers = []
        for name, *arguments in _QUESTIONS:
            if program := locations.find_program(name, outside=self._path_policy.project, environ=environment):
                with suppress(OSError, subprocess.TimeoutExpired):
                    command = [program, *arguments]
                    answers.append(
                        subprocess.run(
                            command, env=environment, cwd="/", input="", capture_output=True, text=True, timeout=20
                        ).stdout
                    )
        return _hosts(" ".join(answers))

    def __iter__(self) -> Iterator[str]:
        yield from self.configured
        yield from self._defaults
