"""`real2sim record`."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, open_devices
from real2sim.core.errors import require_positive, require_seed
from real2sim.core.progress import progress


def record_or_stop(**arguments: Any) -> None:
    """`record` as one stage of a longer command, which Ctrl-C must end as a whole."""
    if record(**arguments)["stop_reason"] == "interrupted":
        raise KeyboardInterrupt


def record(
    *, camera: str = "0", frames: int = 200, out: Path = Path("data/real"), scene: str = DEFAULT_SCENE, seed: int = 0
) -> dict[str, Any]:
    """Collect unlabelled frames for the translator.

    :param camera: a USB camera's index or device path, a video, a folder, or rig[:SEED]. Only the rig moves by itself.
    :param frames: how many to take.
    :param out: a new or empty folder.
    :param scene: a built-in scene or a scene file. It sets the rate, and the rig's cell.
    :param seed: picks the rig's path.
    """
    import numpy as np

    from real2sim.core.devices import Decision, Frame, RobotState
    from real2sim.deploy.loop import run_episode
    from real2sim.deploy.sinks import record_step
    from real2sim.frames.recording import RecordingWriter
    from real2sim.sim.scenes import load_scene

    require_positive(frames=frames)
    require_seed(seed)
    started_s, cell, rng = time.monotonic(), load_scene(scene), np.random.default_rng(seed)

    def survey(_: Frame, state: RobotState | None) -> Decision:
        return Decision(cell.skill.survey_action(state, rng) if state else np.zeros(cell.skill.action_size))

    with open_devices(camera, cell, seed, None) as (lens, robot), progress("frames", frames) as report:
        recording = RecordingWriter(Path(out), lens.origin)
        sinks = partial(record_step, recording), lambda _: report(recording.count)
        while True:
            left = frames - recording.count
            episode = run_episode(
                cell, lens, robot, survey, sinks=sinks, most_steps=left, is_done=cell.skill.survey_is_done
            )
            if episode.stop_reason != "done" or not episode.displacements_m:
                break
    return {"frames": recording.count, "out": str(out), "seconds": time.monotonic() - started_s} | episode.ending()
