"""`real2sim infer`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, load_pipeline, open_devices
from real2sim.core.errors import InputError, require_positive, require_seed
from real2sim.core.progress import say


def infer(
    *,
    camera: str = "0",
    policy: Path | None = None,
    translator: str | None = None,
    scene: str = DEFAULT_SCENE,
    episodes: int = 1,
    steps: int | None = None,
    save: Path | None = None,
    seed: int = 0,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Run the live loop: capture, prepare, translate, act, clamp, send.

    :param camera: a USB camera's index or device path, a video, a folder, or rig[:SEED]. Only the rig moves.
    :param policy: its folder. By default checkpoints/SCENE/policy.
    :param translator: its folder, or none. By default the one beside the policy.
    :param scene: whose default policy to use.
    :param episodes: how many to run on the rig.
    :param steps: stop after this many in all.
    :param save: a new MP4 file that shows each frame, its translation and the displacement.
    :param seed: picks the rig's starts.
    :param depth_scale: metres per unit in depth files. By default a recording's own, else 0.001.
    """
    import numpy as np

    from real2sim.core.runs import make_folder
    from real2sim.deploy.loop import Sink, run_episode
    from real2sim.deploy.sinks import draw_step, say_step
    from real2sim.frames.video import VideoWriter

    require_positive(episodes=episodes, steps=steps)
    require_seed(seed)
    if save and (Path(save).exists() or Path(save).suffix.lower() != ".mp4"):
        raise InputError(f"--save needs the name of an .mp4 file that does not exist yet, but is {save}.")
    pipeline = load_pipeline(policy, translator, scene)
    displacements_m: list[list[float]] = []
    latencies_s: list[float] = []
    with ExitStack() as stack:
        lens, robot = stack.enter_context(open_devices(camera, pipeline.scene, seed, depth_scale))
        if robot is None:
            say("There is no robot, so nothing moves.")
            if pipeline.scene.skill.sense_size:
                say("The policy is told that the gripper is open, at the middle of its start.")
        if pipeline.translator and pipeline.translator.spec.origin == "rig" and lens.origin != "rig":
            say("The translator learned from the rig, not from this camera. Train one on this camera's frames.")
        sinks: list[Sink] = [say_step]
        if save:
            make_folder(Path(save).parent)
            video = stack.enter_context(VideoWriter(Path(save), pipeline.scene.control_hz))
            draw = partial(draw_step, pipeline.scene)
            sinks.append(lambda step: video.write(draw(step)))
        done = 0
        while done < episodes:
            left = steps and steps - len(displacements_m)
            episode = run_episode(pipeline.scene, lens, robot, pipeline, sinks=sinks, most_steps=left)
            displacements_m += episode.displacements_m
            latencies_s += episode.latencies_s
            if episode.stop_reason != "done":
                break
            done += 1
            say(f"Episode {done} is done after {len(episode.displacements_m)} steps.")
    p50, p99 = (1000 * np.percentile(latencies_s, [50, 99])).tolist() if latencies_s else (None, None)
    timing = {"latency_ms_p50": p50, "latency_ms_p99": p99}
    counts = {"steps": len(displacements_m), "episodes_done": done}
    return counts | {"displacements_m": displacements_m} | timing | episode.ending()
