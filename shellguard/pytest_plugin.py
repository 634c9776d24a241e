"""The `shellguard` fixture, for asserting verdicts in a project's own test suite."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from shellguard.policy.verdict import Verdict


class PolicyTester:
    """Judges as `shellguard test` does: by the project's policy file as written, on the imaginary machine."""

    def __init__(self, policy: str) -> None:
        from shellguard.policy.testing import ImaginaryMachine

        self._machine = ImaginaryMachine(policy)

    def check(self, text: str, cwd: str = "") -> Verdict:
        return self._machine.check(text, cwd)

    def _expect(self, expected: str, text: str, rule: str | None, cwd: str) -> None:
        verdict = self.check(text, cwd)
        if verdict.verdict != expected or rule not in (None, verdict.rule) or verdict.error:
            wanted = f"{expected} by {rule}" if rule else expected
            pytest.fail(f"{text!r}: expected {wanted}, got {verdict.verdict} by {verdict.rule}: {verdict.reason}")

    def allows(self, text: str, *, rule: str | None = None, cwd: str = "") -> None:
        self._expect("allow", text, rule, cwd)

    def asks(self, text: str, *, rule: str | None = None, cwd: str = "") -> None:
        self._expect("ask", text, rule, cwd)

    def denies(self, text: str, *, rule: str | None = None, cwd: str = "") -> None:
        self._expect("deny", text, rule, cwd)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("shellguard_policy", "the policy file or template that the shellguard fixture judges by")


@pytest.fixture(scope="session")
def shellguard(pytestconfig: pytest.Config) -> PolicyTester:
    from shellguard.policy.files.layers import project_policy
    from shellguard.policy.loading import policy_name
    from shellguard.system import locations

    root = os.fspath(pytestconfig.rootpath)
    named = policy_name(pytestconfig.getini("shellguard_policy"), root)
    return PolicyTester(named or project_policy(locations.project_root(root)) or "code")
