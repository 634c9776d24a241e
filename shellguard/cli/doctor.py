"""`shellguard doctor`."""

import os
from argparse import ArgumentParser, Namespace

import msgspec

from shellguard.cli import common
from shellguard.cli.common import paint
from shellguard.doctor.examination import examine
from shellguard.system.messages import plain


def doctor_parser() -> ArgumentParser:
    parser = common.new_parser("doctor", "shellguard doctor")
    parser.epilog = f"exit status: 1 if the policy, the sandbox or an agent's wiring fails\n\n{parser.epilog}"
    parser.add_argument("--json", action="store_true", help="print one object")
    return parser


def doctor(options: Namespace) -> int:
    findings = examine(os.environ, os.getcwd())
    is_well = all(finding.state != "failed" for finding in findings)
    if options.json:
        common.print_json({"version": 1, "ok": is_well, "checks": msgspec.to_builtins(findings)})
    else:
        for finding in findings:
            colour = {"ok": "allow", "failed": "deny", "absent": "dim"}.get(finding.state, "ask")
            print(f"{paint(f'{finding.state:<8}', colour)}{finding.name:<21}{plain(finding.detail)}")
    return 0 if is_well else 1
