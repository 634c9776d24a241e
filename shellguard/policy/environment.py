"""The environment that a command gets: an allow-list of the caller's."""

import re
from collections.abc import Mapping

from shellguard.policy.model import Policy

PROXY_VARIABLES = tuple(
    spelling
    for name in ("HTTP", "HTTPS", "ALL", "FTP", "NO")
    for spelling in (f"{name}_PROXY", f"{name}_PROXY".lower())
)
_NAMES = {
    *PROXY_VARIABLES,
    *"""PATH HOME TERM TERMINFO LANG LANGUAGE TZ USER LOGNAME SHELL EDITOR VISUAL PAGER GIT_EDITOR GIT_PAGER COLUMNS
    LINES SHLVL CI GIT_TERMINAL_PROMPT SSH_AUTH_SOCK
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
    NO_COLOR FORCE_COLOR COLORTERM CLICOLOR CLICOLOR_FORCE COLORFGBG LS_COLORS
    GOPATH GOROOT GOBIN GOCACHE GOMODCACHE GOFLAGS GOPROXY GONOPROXY GOPRIVATE GOSUMDB GONOSUMDB GOOS GOARCH
    GOTOOLCHAIN GOWORK GO111MODULE CGO_ENABLED RUSTFLAGS RUSTDOCFLAGS RUSTC RUSTC_WRAPPER RUST_BACKTRACE RUST_LOG
    NODE_PATH NODE_ENV NODE_OPTIONS PNPM_HOME VOLTA_HOME BUN_INSTALL VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV
    JAVA_HOME JDK_HOME JAVA_OPTS JAVA_TOOL_OPTIONS CLASSPATH MAVEN_HOME M2_HOME MAVEN_OPTS GRADLE_HOME GRADLE_OPTS
    GRADLE_USER_HOME DOTNET_ROOT GEM_HOME GEM_PATH""".split(),  # noqa: SIM905
}
_PREFIXES = (
    "LC_",
    "XDG_",
    "CARGO_",
    "RUSTUP_",
    "NVM_",
    "NPM_CONFIG_",
    "npm_config_",
    "PYTHON",
    "PYENV_",
    "PIP_",
    "UV_",
    "YARN_",
)
SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|_AUTH|_KEY|APIKEY|_OTP", re.IGNORECASE)
_URL_WITH_SECRET = re.compile(r"://[^/\s]*@")
# These make the loader or bash run code before the command does.
_RUNS_CODE = ("LD_", "DYLD_", "BASH_FUNC_")
_STARTS_BASH = {"BASH_ENV", "ENV", "SHELLOPTS", "BASHOPTS", "PS4", "PROMPT_COMMAND"}
_CONTAINER_ENGINE = ("DOCKER_HOST", "CONTAINER_HOST")
_COLLECTOR_LOGIN = {"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_LOGS_HEADERS"}


def _is_listed(name: str, value: str) -> bool:
    if name in PROXY_VARIABLES or name == "SSH_AUTH_SOCK":
        return True
    return (
        (name in _NAMES or name.startswith(_PREFIXES))
        and not SECRET_NAME.search(name)
        and not _URL_WITH_SECRET.search(value)
    )


def credential_variables(policy: Policy) -> set[str]:
    """Those that hold a credential's secret outside, or its placeholder inside. `env.passthrough` lets none in."""
    return {
        name for each in policy.credentials.values() for name in (*each.env, *(source.env for source in each.sources))
    } - {""}


def clean_environment(environ: Mapping[str, str], policy: Policy) -> dict[str, str]:
    settings = policy.env
    prefixes = tuple(name[:-1] for name in settings.passthrough if name.endswith("*"))
    secrets = credential_variables(policy) | (_COLLECTOR_LOGIN if policy.audit.otlp_endpoint else set())
    cleaned = {}
    for name, value in environ.items():
        if name in _CONTAINER_ENGINE:
            passes = policy.sandbox.docker
        elif name.startswith(_RUNS_CODE) or name in _STARTS_BASH:
            passes = name in settings.passthrough
        else:
            is_named = name in settings.passthrough or name.startswith(prefixes)
            is_agents_channel = name.startswith("CLAUDE_CODE_MESSAGING_")
            passes = (settings.passthrough_all or is_named or _is_listed(name, value)) and not is_agents_channel
        if passes and name not in secrets:
            cleaned[name] = value
    return {**cleaned, "TMPDIR": "/tmp", **settings.set}
