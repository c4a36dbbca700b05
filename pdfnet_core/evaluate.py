"""`python -m pdfnet_core.evaluate`, the same as `pdfnet evaluate`."""

import sys

from pdfnet_core.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
