"""Train the real↔sim translator. The same as `real2sim train-cyclegan`."""

import sys

from real2sim.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train-cyclegan", *sys.argv[1:]]))
