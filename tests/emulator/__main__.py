"""Run a script or a module with ``device="cuda"`` served by the emulator."""

import runpy
import sys
from pathlib import Path

from tests.emulator import install

USAGE = "usage: python -m tests.emulator (SCRIPT | -m MODULE) [ARGS]"


def main(arguments):
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return
    if arguments in ([], ["-m"]):
        sys.exit(USAGE)
    install()
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        return
    script = Path(arguments[0])
    if not script.exists():
        sys.exit(f"{script}: no such file\n{USAGE}")
    sys.argv = arguments
    sys.path.insert(0, str(script.resolve().parent))
    runpy.run_path(arguments[0], run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])
