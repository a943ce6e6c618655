"""The entry point of `python -m cenpois_spatial`."""

import sys

from cenpois_spatial.cli import main

if __name__ == "__main__":
    sys.exit(main())
