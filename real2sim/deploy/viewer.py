"""The live loop, shown in Rerun."""

import functools
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import numpy as np

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.deploy.background import Background
from real2sim.deploy.loop import Step
from real2sim.deploy.sinks import DOUBT, caption, step_facts

_HOST = "127.0.0.1"
_START_TIMEOUT_S, _FLUSH_TIMEOUT_S = 30.0, 5.0
_MOST_WAITING_STEPS = 2
_WIDEST_PX = 640
_VIEWER_FLAGS = "--bind", _HOST, "--memory-limit", "1GiB", "--server-memory-limit", "64MiB", "--hide-welcome-screen"
# Rerun reports its use to its makers unless CI is set. Its only other switch is the user's own, and lasts.
_QUIET = {"CI": "1"}


def _sdk() -> Any:
    try:
        import rerun
    except ImportError as error:
        raise InputError('--view needs Rerun: pip install ".[view]"') from error
    return rerun


def _layout(scene: Scene) -> Any:
    views = _sdk().blueprint
    pictures = ["camera", "translation", *(["depth", "translated_depth"] if scene.image.has_depth else [])]
    return views.Blueprint(
        views.Vertical(
            views.Horizontal(*(views.Spatial2DView(origin=name) for name in pictures)),
            views.Horizontal(*(views.TimeSeriesView(origin=name) for name in ("displacement_mm", "timing_ms"))),
            views.TextDocumentView(origin="status"),
            row_shares=[5, 3, 1],
        ),
        collapse_panels=True,
    )


def _reduced(picture: np.ndarray, interpolation: int) -> np.ndarray:
    scale = _WIDEST_PX / picture.shape[1]
    return picture if scale >= 1 else cv2.resize(picture, None, fx=scale, fy=scale, interpolation=interpolation)


class Viewer:
    """A sink that logs to a Rerun recording stream on another thread. It skips steps rather than delay the loop."""

    def __init__(self, scene: Scene, stream: Any) -> None:
        self._stream, self._count = stream, 0
        stream.send_blueprint(_layout(scene))
        self._background = Background("The viewer", _MOST_WAITING_STEPS)

    def __call__(self, step: Step) -> None:
        self._background.submit(functools.partial(self._show, self._count, step, step_facts(step)))
        self._count += 1

    def close(self) -> None:
        self._background.close()

    def _show(self, count: int, step: Step, facts: dict[str, Any]) -> None:
        rr, log, decision = _sdk(), self._stream.log, step.decision
        self._stream.set_time("step", sequence=count)
        rgb = _reduced(step.frame.rgb, cv2.INTER_AREA)
        log("camera", rr.Image(rgb))
        doubt = rr.Boxes2D(mins=[0, 0], sizes=rgb.shape[1::-1], colors=[255, 0, 0], radii=-3.0, labels=DOUBT)
        log("camera/doubt", doubt if decision.sees_target is False else rr.Clear(recursive=False))
        if decision.seen is not None:
            log("translation", rr.Image(decision.seen))
        for name, depth_m in ("depth", step.frame.depth_m), ("translated_depth", decision.seen_depth_m):
            if depth_m is not None:
                log(name, rr.DepthImage(_reduced(depth_m, cv2.INTER_NEAREST), meter=1.0))
        for axis, displacement_m in zip("xyz", step.command.displacement_m, strict=True):
            log(f"displacement_mm/{axis}", rr.Scalars(1000 * displacement_m))
        for name in "latency", "frame_age":
            if (time_s := facts.get(f"{name}_s")) is not None:
                log(f"timing_ms/{name}", rr.Scalars(1000 * time_s))
        log("status", rr.TextDocument(caption(step)))
        # Or the SDK would go on queueing for a window that hangs or was closed.
        self._stream.flush(timeout_sec=_FLUSH_TIMEOUT_S)


def _end(window: subprocess.Popen) -> None:
    if window.poll() is None:
        os.killpg(window.pid, signal.SIGKILL)  # The launcher, and the program that it started.


def _start_window() -> tuple[subprocess.Popen, int]:
    """With its port. It outlives the run and its Ctrl-C, so that the last steps can still be looked at."""
    with socket.create_server((_HOST, 0)) as free:
        port: int = free.getsockname()[1]
    command = sys.executable, "-m", "rerun_cli", "--port", str(port), *_VIEWER_FLAGS
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        window = subprocess.Popen(
            command,
            env=os.environ | _QUIET,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        deadline_s = time.monotonic() + _START_TIMEOUT_S
        while time.monotonic() < deadline_s:
            with suppress(subprocess.TimeoutExpired):
                window.wait(0.5)  # With no display it listens for a moment, and then ends.
                break
            with suppress(OSError), socket.create_connection((_HOST, port), 1):
                return window, port
        _end(window)
        output.seek(0)
        said = output.read().strip().rpartition("\n")[2]
    raise InputError(f"Rerun cannot open its window ({said}). With no display, use --save in place of --view.")


@contextmanager
def open_viewer(scene: Scene) -> Iterator[Viewer]:
    """A sink that shows each step in a new Rerun window. Open it before the robot moves: it may raise InputError."""
    stream = _sdk().RecordingStream("real2sim")
    window, port = _start_window()
    stream.connect_grpc(f"rerun+http://{_HOST}:{port}/relay")
    viewer = Viewer(scene, stream)
    try:
        yield viewer
    finally:
        viewer.close()
        try:
            stream.flush(timeout_sec=_FLUSH_TIMEOUT_S)
        except RuntimeError:  # The window hangs, and the SDK would wait for it for ever.
            _end(window)
        stream.disconnect()
