"""Times real2sim beside its fastest peers, in one run, with peak memory. It needs Linux and an idle machine."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import speed_frames
import speed_learning
import speed_simulation
import speed_starts
import tyro
from speed_rows import Plan, Row

Group = Literal["render", "grasp", "translate", "load", "start", "insertion", "kuka", "demo", "grasp-policy"]
_QUICK: dict[Group, Callable[[Plan], Iterator[Row]]] = {
    "render": speed_simulation.rendering,
    "grasp": speed_simulation.grasping,
    "translate": speed_frames.translating,
    "load": speed_frames.loading,
    "start": speed_starts.starting,  # Before the trainings, which then find their kernels compiled.
    "insertion": speed_learning.insertion,
}
_ALL = _QUICK | {"kuka": speed_learning.kuka, "demo": speed_learning.demo, "grasp-policy": speed_learning.grasp_policy}


def main(
    quick: bool = False,
    only: tuple[Group, ...] = (),
    kuka_photos: Path | None = None,
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False,
) -> None:
    """
    :param quick: fewer sizes and shorter timings, and none of kuka, demo and grasp-policy. In full it takes hours.
    :param only: these groups of rows.
    :param kuka_photos: the folder of the 31 real photos of kuka-cube. Without it, the kuka rows have no figure.
    :param as_json: print one object with `rows`. The rows as text then go to stderr.
    """
    rows = []
    for group in only or (_QUICK if quick else _ALL):
        with tempfile.TemporaryDirectory() as folder:
            for row in _ALL[group](Plan(Path(folder), quick, kuka_photos)):
                print(row, file=sys.stderr if as_json else sys.stdout, flush=True)
                rows.append({"group": group} | asdict(row))
    if as_json:
        print(json.dumps({"rows": rows}))


if __name__ == "__main__":
    tyro.cli(main, description=__doc__, config=(tyro.conf.FlagCreatePairsOff,))
