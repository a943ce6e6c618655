"""The `cenpois` command. It imports no heavy library until the arguments have been parsed."""

import atexit
import gc
import os
import signal
import warnings
from collections.abc import Sequence
from importlib import import_module

from cenpois_spatial.cli.arguments import parse_arguments
from cenpois_spatial.cli.console import describe_error, print_diagnostic, print_warning
from cenpois_spatial.cli.interrupts import InterruptHandler

# By shell convention, the exit status after a signal is this plus the signal's number.
_SIGNAL_EXIT_STATUS_BASE = 128
# The number of allocations that triggers a garbage collection. Importing the libraries creates a million
# long-lived objects. Traversing them, during the imports and at exit, would take a fifth of a short run.
_GC_THRESHOLD = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`), and return its exit status."""
    args = parse_arguments(argv)
    os.environ["MPLBACKEND"] = "agg"
    with InterruptHandler() as interrupt_handler, warnings.catch_warnings():
        interrupt_handler.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
        warnings.showwarning = print_warning
        try:
            import_module(f"{__name__}.{args.command}").run_command(args)
        except (Exception, KeyboardInterrupt) as error:
            # A library may convert KeyboardInterrupt to another exception, such as ImportError.
            if interrupt_handler.signal_number or isinstance(error, KeyboardInterrupt):
                print_diagnostic("interrupted", "nothing unfinished was kept.")
                return _SIGNAL_EXIT_STATUS_BASE + (interrupt_handler.signal_number or signal.SIGINT)
            if args.traceback:
                raise
            print_diagnostic("error", describe_error(error))
            return 1
    return 0
