"""Finds the preset that would let commands use a dropped variable or a hidden login without seeing it."""

import json
import os
import re
from collections.abc import Mapping
from functools import cache

from shellguard.policy.model import Policy, PolicyError
from shellguard.policy.rules.registry_files import URL_LOGIN, holds_login, settings_files
from shellguard.policy.sources import read_file
from shellguard.policy.verdict import Permission

# With one of these, the token is for another server than the preset's.
_REDIRECTS = {
    "github": ("GH_HOST",),
    "gitlab": ("GITLAB_HOST", "GITLAB_URI", "GL_HOST"),
    "openai": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("ANTHROPIC_BASE_URL",),
}
_INDEX_VARIABLE = re.compile(r"(?:PIP|UV)_(?:EXTRA_|DEFAULT_)?INDEX(?:_URL)?")
_LACKS_KEY = re.compile(r"(?i)api.?key|authenticat")
_LACKS_PACKAGE = re.compile(r"No matching distribution|not found in the package\s+registry")
# To a stranger, a private package in a scope does not exist.
_LACKS_NPM_LOGIN = re.compile(r"code E40[13]|ERR_PNPM_FETCH_40[13]|YN0041|404 +Not Found - GET \S+/@|FETCH_404.*/@")


def permission_for(preset: str) -> Permission:
    return Permission(f"credentials.{preset}", "{}")


def policy_line(preset: str) -> str:
    return f"`credentials: {{{preset}: {{}}}}`"


@cache
def _preset_by_variable() -> dict[str, str]:
    from shellguard.policy.files.credentials import presets  # PyYAML is slow to import, and only a failure needs this
    from shellguard.policy.files.reader import read_policy_file

    found: dict[str, str] = {}
    for preset, path in presets().items():
        settings = read_policy_file(read_file(path) or b"", path, may_be_pack=True).settings
        found |= {each["env"]: preset for each in settings[f"credentials.{preset}.from"].value if "env" in each}
    return found


def preset_for_variable(name: str, environ: Mapping[str, str], policy: Policy) -> str | None:
    """None too if the policy has that credential already."""
    is_index = _INDEX_VARIABLE.fullmatch(name) and URL_LOGIN.search(environ[name])
    return _if_of_use("pypi" if is_index else _preset_by_variable().get(name), environ, policy)


def preset_for_file(path: str, error: str, environ: Mapping[str, str], policy: Policy) -> str | None:
    """Likewise. All kinds of programs read ~/.netrc, so there it takes an installer's `error`."""
    if path.endswith("/.netrc") and _LACKS_PACKAGE.search(error):
        return _if_of_use("pypi", environ, policy)
    if path.endswith("/gh/hosts.yml") and re.search(r"(?m)^github\.com:", _text(path)):
        return _if_of_use("github", environ, policy)
    is_npms = any(os.path.realpath(each.path) == path for each in settings_files("npm", environ))
    return _if_of_use("npm", environ, policy) if is_npms else None


def missed_npm_login(error: str, environ: Mapping[str, str], policy: Policy) -> str | None:
    """The file whose login would have spared npm this error. Commands see a copy without it, so no mask is opened."""
    if "npm" in policy.credentials or not _LACKS_NPM_LOGIN.search(error):
        return None
    files = settings_files("npm", environ)
    return next((each.path for each in reversed(files) if os.path.isfile(each.path) and holds_login(each)), None)


def is_missed(name: str, error: str, environ: Mapping[str, str], policy: Policy) -> bool:
    """Whether the error is that of a client which lacks this variable, and does not name it."""
    lacks_package = _LACKS_PACKAGE.search(error)
    if not (lacks_package or _LACKS_KEY.search(error)) or not (preset := preset_for_variable(name, environ, policy)):
        return False
    return bool(lacks_package) if preset == "pypi" else preset in error.lower() and bool(_LACKS_KEY.search(error))


def line_for_dotenv(path: str, spelled: str, policy: Policy) -> str | None:
    """The line of policy that would lend the keys in a `.env` file. `spelled` is its path in a policy."""
    assigned = dict(re.findall(r"(?m)^[ \t]*(?:export )?(\w+) *= *(\S+)", _text(path)))
    names = {preset: name for name in assigned if (preset := _preset_by_variable().get(name))}
    file = spelled if re.fullmatch(r"[\w./-]+", spelled) else json.dumps(spelled, ensure_ascii=False)
    entries = [
        f"{preset}: {{from: {{file: {file}, key: {name}}}}}"
        for preset, name in names.items()
        if _if_of_use(preset, assigned, policy)
    ]
    return f"`credentials: {{{', '.join(entries)}}}`" if entries else None


def _text(path: str) -> str:
    """Nothing, if it cannot be read or is too large."""
    from shellguard.policy.files.document import decode

    try:
        return decode(read_file(path) or b"", path)
    except PolicyError:
        return ""


def _if_of_use(preset: str | None, environ: Mapping[str, str], policy: Policy) -> str | None:
    is_redirected = any(map(environ.get, _REDIRECTS.get(preset or "", ())))
    return None if is_redirected or preset in policy.credentials else preset
