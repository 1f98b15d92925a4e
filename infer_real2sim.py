"""Run the live loop. The same as `real2sim infer`."""

import sys

from real2sim.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["infer", *sys.argv[1:]]))
