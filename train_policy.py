"""Train a policy. The same as `real2sim train-policy`."""

import sys

from real2sim.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train-policy", *sys.argv[1:]]))
