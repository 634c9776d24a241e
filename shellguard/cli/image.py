"""`shellguard image`."""

import os
from argparse import ArgumentParser, Namespace

from shellguard.cli import common
from shellguard.container import image as images
from shellguard.container.engines import choose
from shellguard.policy import loading
from shellguard.system.errors import ShellguardError


def image_parser() -> ArgumentParser:
    parser = common.new_parser("image", "shellguard image build --pull --package make")
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    build = common.add_action(actions, "image", "build", "Build the default image.", "build --base ubuntu:24.04")
    build.add_argument("--pull", action="store_true", help="fetch the newest base first")
    build.add_argument(
        "--base", default=images.DEFAULT_BASE, metavar="IMAGE", help="one with apt (default: %(default)s)"
    )
    build.add_argument("--package", action="append", default=[], metavar="NAME", help="install this too")
    build.add_argument("--tag", default=images.DEFAULT_IMAGE, metavar="NAME", help="default: %(default)s")
    return parser


def image(options: Namespace) -> int:
    policy, _ = loading.load(loading.request_for(os.environ, os.getcwd()))
    engine = choose(policy.container.engine)
    if engine.state != "ready":
        raise ShellguardError(engine.detail)
    return int(images.build(engine, options.tag, options.base, options.package, pulls=options.pull) != 0)
