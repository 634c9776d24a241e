"""`shellguard test`."""

import os
from argparse import ArgumentParser, Namespace

from shellguard.cli import common
from shellguard.cli.common import paint
from shellguard.policy.files.layers import project_policy
from shellguard.policy.testing import Report, Result, run_tests
from shellguard.system import locations
from shellguard.system.messages import plain


def test_parser() -> ArgumentParser:
    parser = common.new_parser("test", "shellguard test --coverage .shellguard.yaml")
    parser.epilog = f"exit status: 0 passed, 1 failed or none found, 2 bad policy\n\n{parser.epilog}"
    parser.add_argument("files", nargs="*", metavar="FILE", help="policy files (default: the project's)")
    parser.add_argument("--coverage", action="store_true", help="list the rules that no test reaches")
    parser.add_argument("--junit", metavar="FILE", help="write the results as JUnit XML")
    return parser


def test(options: Namespace) -> int:
    project = os.environ.get("SHELLGUARD_PROJECT") or locations.project_root(os.getcwd())
    paths = options.files or list(filter(None, [project_policy(project)]))
    reports = [run_tests(path) for path in paths]
    for report in reports:
        common.warn_of(report.notices)
        for result in report.results:
            if not result.passed:
                print(
                    f"{paint('FAIL', 'deny')} {plain(result.test.origin)}: {plain(result.test.run, 200)}\n"
                    f"{_failure(result)}"
                )
        for rule in report.unreached if options.coverage else ():
            print(f"{paint('no test reaches', 'ask')} {plain(rule.origin)}: {plain(rule.id)}")
    if options.junit:
        _write_junit(reports, options.junit)
    results = [result for report in reports for result in report.results]
    failed = sum(not result.passed for result in results)
    if not results:
        where = ", ".join(paths) or f"{project}, which has no .shellguard.yaml"
        common.warn(f"no tests found in {where}. `shellguard policy init` writes a policy with tests.")
        return 1
    print(f"{len(results) - failed} passed, {failed} failed")
    return int(failed > 0)


def _failure(result: Result) -> str:
    verdict = result.verdict
    decided = f"{verdict.rule} ({verdict.origin})" if verdict.rule else verdict.reason or "no rule matched"
    expected = result.expected + (f" by {result.test.rule}" if result.test.rule else "")
    return f"  expected: {plain(expected)}\n  got:      {verdict.verdict}\n  rule:     {plain(decided)}"


def _write_junit(reports: list[Report], path: str) -> None:
    from xml.etree.ElementTree import Element, ElementTree, SubElement

    root = Element("testsuites")
    for report in reports:
        failures = sum(not result.passed for result in report.results)
        name = plain(os.path.relpath(report.path))
        suite = SubElement(root, "testsuite", name=name, tests=str(len(report.results)), failures=str(failures))
        for result in report.results:
            case = SubElement(
                suite, "testcase", classname=name, name=f"{result.expected}: {plain(result.test.run, 200)}"
            )
            if not result.passed:
                SubElement(
                    case, "failure", message=f"expected {result.expected}, got {result.verdict.verdict}"
                ).text = _failure(result)
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
