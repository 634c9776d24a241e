"""Fuzzes one of our parsers with atheris (`pip install atheris`). Nothing that it makes up is run or connected to.

    .venv/bin/python scripts/fuzz.py TARGET [LIBFUZZER OPTION...]

Each input may take 5 s, and the process 1 GiB. A finding is written to the current directory. The corpus stays in a
temporary folder, which libFuzzer names as it starts.
"""

import sys
import tempfile
from pathlib import Path

from fuzz_targets import REPOSITORY, TARGETS, load

LIMITS = ["-timeout=5", "-rss_limit_mb=1024", "-max_total_time=60"]


def fuzz(name: str, options: list[str]) -> None:
    import atheris

    sys.path.append(str(REPOSITORY / "tests"))  # for the helpers that make valid messages
    folder = Path(tempfile.mkdtemp(prefix="shellguard-fuzz-")).resolve()
    corpus = folder / "corpus"
    corpus.mkdir()
    with atheris.instrument_imports(include=["shellguard", "h11", "wsproto"]):
        target = load(name, folder)
        for number, seed in enumerate(target.seeds):
            (corpus / str(number)).write_bytes(seed)
            target.run(seed)  # so that what is imported on first use is instrumented too
    longest = max(2048, *map(len, target.seeds))
    atheris.Setup([sys.argv[0], *LIMITS, f"-max_len={longest}", *options, str(corpus)], target.run)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    fuzz(sys.argv[1], sys.argv[2:])
