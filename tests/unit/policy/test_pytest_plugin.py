"""The fixture with which a project's own suite tests its policy."""


def test_the_pytest_fixture(pytester):
    pytester.makefile(".yaml", **{".shellguard": "command: {deny: [git push]}"})
    pytester.makepyfile(
        "def test_a(shellguard): shellguard.denies('git push')\ndef test_b(shellguard): shellguard.allows('git push')"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1, failed=1)
