"""`real2sim infer`."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from real2sim.api.wiring import (
    DEFAULT_SCENE,
    ROBOT_FILE,
    CameraSource,
    example_for,
    load_pipeline,
    open_cycle,
    open_devices,
    require_robot,
)
from real2sim.core.errors import InputError, require_positive, require_seed
from real2sim.core.launch import DeviceName
from real2sim.core.progress import say

if TYPE_CHECKING:
    from real2sim.core.scene import Scene
    from real2sim.deploy.loop import Episode, Sink
    from real2sim.models.pipeline import Pipeline


def _cameras(pipeline: "Pipeline", camera: str, second_camera: str | None) -> list[CameraSource]:
    from real2sim.core.devices import rig_seed

    is_needed = pipeline.scene.second_camera is not None and rig_seed(camera) is None
    if is_needed and not second_camera:
        raise InputError(f"The policy in {pipeline.folder} needs two cameras. Give --second-camera too.")
    if second_camera and not is_needed:
        raise InputError("Only a scene with a second_camera takes one, and the rig has its own. Leave it out.")
    if second_camera == camera:
        raise InputError(f"--camera and --second-camera are both {camera}. Give two different ones.")
    captures = [translator.spec.capture for translator in pipeline.translators] or [None, None]
    return list(map(CameraSource, filter(None, (camera, second_camera)), captures))


def _open_sinks(stack: ExitStack, scene: "Scene", save: Path | None, view: bool) -> list["Sink"]:
    from real2sim.core.runs import make_folder
    from real2sim.deploy.sinks import draw_step, say_step
    from real2sim.deploy.viewer import open_viewer
    from real2sim.frames.video import VideoWriter

    sinks: list[Sink] = [say_step]
    if view:
        sinks.append(stack.enter_context(open_viewer(scene)))
    if save:
        make_folder(Path(save).parent)
        video, draw = stack.enter_context(VideoWriter(Path(save), scene.control_hz)), partial(draw_step, scene)
        sinks.append(lambda step: video.write(draw(step)))
    return sinks


def _result(whole: "Episode") -> dict[str, Any]:
    import numpy as np

    p50, p99 = (1000 * np.percentile(whole.latencies_s, [50, 99])).tolist() if whole.steps else (None, None)
    timing = {"latency_ms_p50": p50, "latency_ms_p99": p99}
    return {"steps": whole.steps, "displacements_m": whole.displacements_m} | timing | whole.ending()


def infer(
    *,
    camera: str = "0",
    second_camera: str | None = None,
    robot: str | None = None,
    robot_file: Path = ROBOT_FILE,
    policy: Path | None = None,
    translator: str | None = None,
    scene: str = DEFAULT_SCENE,
    episodes: int = 1,
    steps: int | None = None,
    retries: int = 2,
    release: bool = False,
    reset: str | None = None,
    confirm: bool = False,
    view: bool = False,
    save: Path | None = None,
    seed: int = 0,
    depth_scale: float | None = None,
    device: DeviceName = "auto",
) -> dict[str, Any]:
    """Run the live loop: capture, prepare, translate, act, clamp, send. The guard is no certified safety function.

    :param camera: a USB index or device path, an rtsp or http address, realsense, ros2:..., a video, a folder, or
        rig[:SEED], whose own robot moves.
    :param second_camera: likewise, for a scene that has one. The rig has its own.
    :param robot: tcp://HOST:PORT, ros2:FILE.toml or module:Class. Without it no real arm moves.
    :param robot_file: what `real2sim teach` wrote for that robot.
    :param policy: its folder. By default checkpoints/SCENE/policy, or on rig 0 before any training an example.
    :param translator: its folder, or none. By default the one beside the policy.
    :param scene: whose default policy to use.
    :param episodes: how many to run with a robot.
    :param steps: stop after this many in all.
    :param retries: how often --robot tries again after a miss, in each episode.
    :param release: after a success, --robot lets go of the peg, or puts the object back.
    :param reset: a command that readies the cell between two episodes of --robot. By default you are asked.
    :param confirm: ask before each move of --robot.
    :param view: show the frame, its translation, the displacement and the timing in Rerun.
    :param save: a new MP4 file that shows each frame, its translation and the displacement.
    :param seed: picks the rig's starts, and those of retries.
    :param depth_scale: metres per unit in depth files. By default a recording's own, else 0.001.
    :param device: auto is an NVIDIA GPU if there is one, and else the CPU.
    """
    from real2sim.deploy.guard import signals_interrupt
    from real2sim.deploy.loop import Episode, run_episode
    from real2sim.deploy.operator import Reset
    from real2sim.deploy.run_log import open_run_log
    from real2sim.models.pipeline import origin_of

    require_positive(episodes=episodes, steps=steps)
    require_seed(seed)
    if retries < 0:
        raise InputError(f"--retries must be 0 or more, but is {retries}.")
    if save and (Path(save).exists() or Path(save).suffix.lower() != ".mp4"):
        raise InputError(f"--save needs the name of an .mp4 file that does not exist yet, but is {save}.")
    require_robot(robot, release=release, reset=reset, confirm=confirm)
    policy = policy or example_for(camera, scene, translator)
    reset_cell, pipeline = Reset(reset), load_pipeline(policy, translator, scene, device=device)
    cameras, learned_from = _cameras(pipeline, camera, second_camera), origin_of(pipeline.translators)
    from_rig = "rig" in (pipeline.spec.origin, learned_from)
    whole, done, retried = Episode(), 0, 0
    with signals_interrupt(), ExitStack() as stack:
        cycle = own_robot = None
        if robot:
            opening = partial(open_cycle, depth_scale_m=depth_scale, from_rig=from_rig)
            lens, cycle = stack.enter_context(opening(cameras, robot, robot_file, pipeline.scene, confirm, seed))
        else:
            lens, own_robot = stack.enter_context(open_devices(cameras, pipeline.scene, seed, depth_scale))
        if not (cycle or own_robot):
            say("There is no robot, so nothing moves.")
            if pipeline.scene.grasp:
                say("The policy is told that the gripper is open, at the middle of its start.")
            if learned_from == "rig" and lens.origin != "rig":
                say("The translator learned from the rig, not from this camera. Train one on this camera's frames.")
        sinks = _open_sinks(stack, pipeline.scene, save, view)
        # Frames that the rig's robot moved by are the rig's, by whatever protocol they came.
        log = stack.enter_context(
            open_run_log(cycle.arm.camera if cycle and cycle.arm.camera.origin == "rig" else lens)
        )
        sinks.append(log)
        with whole.guarding(cycle):
            while done < episodes and whole.steps != steps:
                left = steps and steps - whole.steps
                if cycle is None:
                    episode = run_episode(pipeline.scene, lens, own_robot, pipeline, sinks=sinks, most_steps=left)
                else:
                    if done:
                        reset_cell(pipeline.scene.skill.reset_means)
                    episode = cycle.run(pipeline, sinks, left, retries)
                    retried += max(0, cycle.attempts - 1)
                if episode.stop_reason == "done":
                    done += 1
                    say(f"Episode {done} is done after {episode.steps} steps.")
                    if cycle:
                        cycle.leave(episode, release=release)
                whole.extend(episode)
                log.note(episode.ending())
                if episode.stop_reason != "done":
                    break
    if whole.stop_reason == "done" and done < episodes:
        whole.stop_reason = "steps"
    return _result(whole) | {"episodes_done": done, "retries": retried, "log": str(log.folder)}
