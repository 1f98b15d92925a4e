"""A real arm's targets, measured on the rig and on its stored frames. Give one skill's models, and the rows to run.

Run it again with the same OUT to go on after a stop. The row ros2 runs only with a network and a shared memory of its
own, so put this in front of the command:
unshare --map-root-user --net --mount sh -c 'ip link set lo up && mount -t tmpfs none /dev/shm && exec "$@"' sh
"""

import io
import json
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import numpy as np
import tyro
from robot_replay import FAULTS, Replay, Stored, Stream, run_with_fault

from real2sim.api.serve_rig import Over, serving
from real2sim.api.teach import teach_scene
from real2sim.api.wiring import CameraSource, open_cycle
from real2sim.cell.teach_draft import Draft
from real2sim.core.runs import MODEL_FILE, replacing
from real2sim.deploy.loop import Step, run_episode
from real2sim.evaluation.score import wilson_interval
from real2sim.models.pipeline import Pipeline
from real2sim.rig.arm import Build, RigArm
from real2sim.rig.cell import Rig

Row = Literal["tcp", "ros2", "stiff", "latency", "faults", "false_stops", "streaming"]
Result = dict[str, Any]
_EPISODE_SEED = 1  # That of `evaluate`.
_NOISE_MB, _NOISE_S = 5, 0.01  # Less is no growth: the allocator's and the scheduler's own.


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _tally(trials: list[Result], key: str) -> dict[str, int]:
    return dict(Counter(str(trial[key]) for trial in trials))


@dataclass
class Benchmark:
    out: tyro.conf.Positional[Path]
    policy: Path
    translator: Path
    rig: int  # The one whose frames the translator learned from.
    rows: tuple[Row, ...] = ("tcp", "latency", "faults", "false_stops")
    episodes: int = 50  # Of tcp and ros2.
    cycles: int = 100  # Of stiff, which is for insertion.
    steps: int = 1000  # Of latency.
    injections: int = 20  # Of each fault.
    replays: int = 300  # Of false_stops.
    distinct: int = 300  # So many of the replays are different episodes. Each has to be path-traced once.
    minutes: float = 30  # Of streaming.
    speed: float = 0.15  # The served rig's limit in m/s. The iiwa's joints can make it everywhere.

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.policy, self.translator)

    @cached_property
    def _own_rig(self) -> Rig:
        return Rig(self.pipeline.scene, self.rig, _EPISODE_SEED)

    def _trials(self, name: str, total: int, run: Callable[[int], Iterator[Result]]) -> list[Result]:
        """`run` yields trials from the given index on. Each is kept as it ends."""
        path = self.out / f"{name}.jsonl"
        trials = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        for trial in islice(run(len(trials)), max(0, total - len(trials))):
            trials.append(trial)
            with replacing(path) as partial:
                partial.write_text("".join(json.dumps(one) + "\n" for one in trials))
        return trials[:total]

    def _in_process(self, index: int) -> Stored:
        if not (path := self.out / f"episode-{index:04d}.npz").exists():
            rig, steps = self._own_rig, list[Step]()
            rig.episode = index
            episode = run_episode(self.pipeline.scene, rig, rig, self.pipeline, sinks=[steps.append])
            start_m = steps[0].state.tip_m if steps and steps[0].state else np.zeros(3)
            stored = Stored([step.frame for step in steps], start_m, episode.stop_reason == "done" and rig.outcome()[0])
            with replacing(path) as partial:
                stored.save(partial)
        return Stored.load(path)

    def _good(self, distinct: int) -> Iterator[Stored]:
        """That many successes, over and over."""
        successes = (index for index in range(10 * distinct + 20) if self._in_process(index).succeeded)
        return map(self._in_process, cycle(islice(successes, distinct)))

    def _teach(self, path: Path, over: Over, build: Build) -> None:
        """On a rig of its own, so that the episodes stay those of the in-process one."""
        scene, port = self.pipeline.scene, _free_port()
        # Enter takes each default. The speed and the force are the eighth and ninth question.
        answers = [""] * 7 + [f"{1000 * self.speed:g}", f"{scene.max_force_n:g}", "", ""]
        with (
            serving(RigArm(scene, self.rig, _EPISODE_SEED, build), over, port) as (camera, robot),
            patch("sys.stdin", io.StringIO("\n".join(answers) + "\n")),
        ):
            result = teach_scene(Draft(path, anew=True), scene, camera, robot, translator="none", rig_port=port)
        if "error_mm" not in result:
            raise SystemExit(f"Teaching did not end in a passed check: {result}")

    def _served(self, first: int, over: Over, build: Build, retries: int) -> Iterator[Result]:
        scene, path = self.pipeline.scene, self.out / "robot.toml"
        self._teach(path, over, build)
        rig = RigArm(scene, self.rig, _EPISODE_SEED, build)
        with serving(rig, over) as (camera, robot):
            for _ in range(first):
                rig.reset()
            with open_cycle([CameraSource(camera)], robot, path, scene, confirm=False, seed=first) as (_, arm):
                while True:
                    episode = arm.run(self.pipeline, retries=retries)
                    claimed, succeeded = episode.stop_reason == "done", rig.truth()["succeeded"]
                    if claimed:
                        arm.leave(episode, release=True)
                    yield {
                        **episode.ending(),
                        "failed": episode.stop_reason != "done" or not succeeded,
                        "false_success": claimed and not succeeded,
                        "retries": arm.attempts - 1,
                        "peak_force_n": rig.truth()["peak_force_n"],
                    }
                    rig.reset()

    def _against_in_process(self, over: Over) -> Result:
        """With no retries, since the in-process rig has none."""
        trials = self._trials(over, self.episodes, lambda first: self._served(first, over, Build(), 0))
        failures = sum(trial["failed"] for trial in trials)
        own = sum(not self._in_process(index).succeeded for index in range(self.episodes))
        return {
            "episodes": len(trials),
            "failures": failures,
            "in_process_failures": own,
            "success_interval": wilson_interval(len(trials) - failures, len(trials)),
            "stop_reasons": _tally(trials, "stop_reason"),
            "met": failures <= own + 2,
        }

    def tcp(self) -> Result:
        return self._against_in_process("tcp")

    def ros2(self) -> Result:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise SystemExit(__doc__)
        return self._against_in_process("ros2")

    def stiff(self) -> Result:
        trials = self._trials("stiff", self.cycles, lambda first: self._served(first, "tcp", Build(stiff=True), 2))
        counts = {key: sum(trial[key] for trial in trials) for key in ("failed", "false_success")}
        share = max(trial["peak_force_n"] for trial in trials) / self.pipeline.scene.max_force_n
        tallies = {"retries": _tally(trials, "retries"), "stop_reasons": _tally(trials, "stop_reason")}
        met = not any(counts.values()) and share <= 1.2
        return {"cycles": len(trials), **counts, **tallies, "peak_force_of_limit": share, "met": met}

    def latency(self) -> Result:
        """From a decoded 640x480 frame until the command has reached the arm over TCP, with the run log on."""

        def run(_: int) -> Iterator[Result]:
            latencies_s: list[float] = []
            for stored in self._good(5):
                replay = Replay(self.pipeline, stored.at_640x480())
                replay.run(len(stored.frames), self.out / "runs")
                latencies_s += replay.latencies_s
                if len(latencies_s) >= self.steps:
                    break
            p50, p99 = (1000 * np.percentile(latencies_s, [50, 99])).tolist()
            met = p99 <= (10 if self.pipeline.scene.image.has_depth else 5)
            yield {"steps": len(latencies_s), "latency_ms_p50": p50, "latency_ms_p99": p99, "met": met}

        return self._trials(f"latency-{self.steps}", 1, run)[0]

    def faults(self) -> Result:
        def run(first: int) -> Iterator[Result]:
            for index, stored in zip(count(first), self._good(5)):
                yield run_with_fault(self.pipeline, stored, names[index % len(names)], np.random.default_rng(index))

        names, result = list(FAULTS), Result(met=True)
        trials = self._trials("faults", self.injections * len(names), run)
        for offset, name in enumerate(names):
            own = trials[offset :: len(names)]
            sums = {
                key: sum(trial[key] for trial in own) for key in ("stopped_rightly", "past_limits", "late_commands")
            }
            slowest_s = max(trial["stopped_after_s"] for trial in own)
            result[name] = sums | {"stop_reasons": _tally(own, "stop_reason"), "slowest_stop_s": round(slowest_s, 2)}
            result["met"] &= list(sums.values()) == [len(own), 0, 0]
        return result

    def false_stops(self) -> Result:
        def run(first: int) -> Iterator[Result]:
            for stored in islice(self._good(self.distinct), first, None):
                episode = Replay(self.pipeline, stored).run(len(stored.frames))
                yield {"stop_reason": episode.stop_reason, "stopped": bool(episode.safety_stop)}

        trials = self._trials("false_stops", self.replays, run)
        stops = sum(trial["stopped"] for trial in trials)
        has_check = self.pipeline(next(self._good(1)).frames[0]).sees_target is not None
        counts = {"episodes": len(trials), "distinct": min(self.distinct, len(trials)), "false_stops": stops}
        reasons = _tally(trials, "stop_reason")
        return counts | {"stop_reasons": reasons, "view_check": has_check, "met": has_check and stops <= 2}

    def streaming(self) -> Result:
        """The command itself on a 640x480 MJPEG stream, on Linux. It compares the second tenth with the last."""

        def run(_: int) -> Iterator[Result]:
            frames, sizes_mb = next(self._good(1)).at_640x480().frames, []
            stream, steps = Stream(frames[0]), round(60 * self.minutes * self.pipeline.scene.control_hz)
            with stream.served() as url, (self.out / "streaming.out").open("w+") as output:
                models = "--policy", self.policy.absolute(), "--translator", self.translator.absolute()
                words = Path(sys.executable).with_name("real2sim"), "infer", "--camera", url, *models, "--steps", steps
                command, quiet = [*map(str, words), "--json"], subprocess.DEVNULL
                with subprocess.Popen(command, stdout=output, stderr=quiet, cwd=self.out) as process:
                    for stream.frame in cycle(frames):
                        time.sleep(0.2)
                        if process.poll() is not None:
                            break
                        sizes_mb.append(int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6)
                output.seek(0)
                result = json.load(output)
            lines = map(json.loads, (self.out / result["log"] / "log.jsonl").read_text().splitlines())
            ages_s = [line["frame_age_s"] for line in lines if "frame_age_s" in line]
            (early_mb, late_mb), (early_s, late_s) = (
                [float(np.median(tenth)) for tenth in np.array_split(values, 10)[1::8]] for values in (sizes_mb, ages_s)
            )
            met = result["steps"] == steps and late_mb - early_mb < _NOISE_MB and late_s - early_s < _NOISE_S
            ages_ms = [1000 * early_s, 1000 * late_s]
            yield {"steps": result["steps"], "memory_mb": [early_mb, late_mb], "frame_age_ms": ages_ms, "met": met}

        return self._trials(f"streaming-{self.minutes:g}", 1, run)[0]


def main(benchmark: Benchmark) -> None:
    benchmark.out.mkdir(parents=True, exist_ok=True)
    models = b"".join((folder / MODEL_FILE).read_bytes() for folder in (benchmark.policy, benchmark.translator))
    setting, path = f"{sha256(models).hexdigest()} {benchmark.rig} {benchmark.speed}", benchmark.out / "setting.txt"
    if path.exists() and path.read_text() != setting:
        raise SystemExit(f"{benchmark.out} holds results for other models, another rig or speed. Give a new folder.")
    path.write_text(setting)
    for row in benchmark.rows:
        print(json.dumps({"row": row} | getattr(benchmark, row)()), flush=True)


if __name__ == "__main__":
    main(tyro.cli(Benchmark, description=__doc__))
