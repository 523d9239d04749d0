"""The ringstream command."""

import os
import signal
import sys

from ringstream import _require_compiled_part


def main() -> int:
    try:
        _require_compiled_part("the ringstream command")
    except ImportError as error:
        print(error, file=sys.stderr)
        return 2
    from ringstream._core import run_command

    # Python's handler would put Ctrl-C off until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command([b"ringstream", *map(os.fsencode, sys.argv[1:])])


if __name__ == "__main__":
    sys.exit(main())
