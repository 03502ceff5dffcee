"""Run the command as ``python -m skda``."""

import sys

from skda._cli import main

if __name__ == "__main__":
    sys.exit(main())
