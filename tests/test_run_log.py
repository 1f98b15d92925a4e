import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from real2sim.core.devices import Command, Decision, Frame, RobotState
from real2sim.core.errors import InputError
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.loop import Step
from real2sim.deploy.run_log import LogLimits, open_run_log
from real2sim.deploy.sinks import draw_step, say_step
from real2sim.deploy.viewer import Viewer, open_viewer
from real2sim.frames import recording
from real2sim.frames.source import open_frames

CAMERA = SimpleNamespace(origin="camera")
SMALL = LogLimits(run_bytes=200_000, all_runs_bytes=500_000, free_bytes=0)


def step(index, *, live=False, sees_target=True):
    rng = np.random.default_rng(index)
    rgb, depth_m = rng.integers(256, size=(48, 64, 3), dtype=np.uint8), rng.uniform(0.1, 2, (48, 64)).astype(np.float32)
    return Step(
        index=index,
        frame=Frame(rgb, depth_m, arrived_s=time.monotonic() - 0.25 if live else None),
        state=RobotState(np.array([0.1, 0.2, index]), np.zeros(3)),
        decision=Decision(np.array([0.5, -1.0, 0.0]), rgb[:32, :32], rgb[:32, 32:], depth_m[:32, :32], sees_target),
        command=Command(np.array([0.001, -0.002, 0.0])),
        latency_s=0.003,
    )


def run(count, camera=CAMERA):
    with open_run_log(camera, limits=SMALL) as log:
        for index in range(count):
            log(step(index))
    return log.folder


def lines(folder, name="log.jsonl"):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


def size_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def test_a_log_replays_its_frames_and_holds_the_states_and_actions():
    with open_run_log(CAMERA, limits=SMALL) as log:
        for index in range(3):
            log(step(index, live=True))
        log.note({"stop_reason": "done"})
    with open_camera(str(log.folder), 10) as camera:
        for index in range(3):
            frame = camera.read()
            np.testing.assert_array_equal(frame.rgb, step(index).frame.rgb)
            np.testing.assert_allclose(frame.depth_m, step(index).frame.depth_m, atol=0.00006)
        assert camera.read() is None
    *_, last, ending = lines(log.folder)
    assert (last["frame"], last["tip_m"], last["action"]) == ("000002.png", [0.1, 0.2, 2], [0.5, -1, 0])
    assert (last["displacement_m"], last["latency_s"], last["sees_target"]) == ([0.001, -0.002, 0], 0.003, True)
    assert last["frame_age_s"] >= 0.25
    assert ending == {"frame": None, "stop_reason": "done"}
    assert open_frames("runs").capture_settings().size_px == (64, 48)


def test_a_long_run_keeps_its_newest_frames_and_lines_within_its_limit():
    folder = run(150)
    assert SMALL.run_bytes / 2 < size_bytes(folder) <= SMALL.run_bytes
    frames = list(open_frames(folder))
    for index, frame in enumerate(frames, 150 - len(frames)):
        np.testing.assert_array_equal(frame.rgb, step(index).frame.rgb)
        assert frame.depth_m is not None
    steps = [line["step"] for line in lines(folder, "log.older.jsonl") + lines(folder)]
    assert steps == list(range(steps[0], 150))


def test_old_runs_make_room_but_nothing_of_the_users_is_deleted():
    renamed, annotated, plain = run(12), run(12), run(0)
    renamed = renamed.rename("runs/keep")
    copied = shutil.copytree(annotated, "runs/copy", ignore=shutil.ignore_patterns(".*"))
    for name in "notes.txt", "000500.png":
        (annotated / name).write_text("mine")
    Path("runs/events.out").write_text("mine")
    users_bytes = size_bytes(renamed) + size_bytes(copied)
    for _ in range(6):
        newest = run(12)
        assert size_bytes("runs") - users_bytes <= SMALL.all_runs_bytes
    assert size_bytes(renamed) + size_bytes(copied) == users_bytes
    assert sorted(path.name for path in annotated.iterdir()) == ["000500.png", "notes.txt"]
    assert Path("runs/events.out").exists()
    assert len(open_frames(newest)) > 8
    assert not plain.exists() or size_bytes(plain) > 1000  # A later run may have taken its name.


def test_the_run_that_is_replayed_is_not_deleted_to_make_room():
    oldest, _ = run(12), run(12)
    with open_camera(str(oldest), 10) as camera:
        before = size_bytes(oldest)
        run(0, camera)
        assert size_bytes(oldest) == before
        assert size_bytes("runs") < before + 1000


def test_a_stuck_disk_costs_frames_but_no_lines_and_never_holds_up_the_loop(monkeypatch, capsys):
    freed, write = threading.Event(), recording.write_frame
    monkeypatch.setattr(recording, "write_frame", lambda *arguments: freed.wait(60) and write(*arguments))
    with open_run_log(CAMERA) as log:
        for index in range(100):
            log(step(index, live=True))
        assert not list(log.folder.glob("*.png"))
        freed.set()
    assert [line["step"] for line in lines(log.folder)] == list(range(100))
    assert 0 < len(open_frames(log.folder)) < 20
    assert "too slow" in capsys.readouterr().err


def test_a_nearly_full_disk_ends_the_log_and_not_the_run(capsys):
    with open_run_log(CAMERA, limits=LogLimits(free_bytes=10**18)) as log:
        log(step(0))
        log(step(1))
    assert size_bytes(log.folder) < 100
    assert capsys.readouterr().err.count("GB free") == 1


def test_a_killed_run_leaves_only_whole_frames():
    program = "from test_run_log import *\nwith open_run_log(CAMERA) as log: [log(step(i)) for i in range(10**5)]"
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    with subprocess.Popen([sys.executable, "-c", path + program]) as process:
        while process.poll() is None and not list(Path().glob("runs/*/000005.png")):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    (folder,) = Path("runs").iterdir()
    frames = list(open_frames(folder))
    for index, frame in enumerate(frames):
        np.testing.assert_array_equal(frame.rgb, step(index).frame.rgb)
        assert frame.depth_m is not None
    assert len(frames) - len(lines(folder)) in (0, 1)


def test_a_doubtful_view_is_said_and_drawn(scene, capsys):
    for sees_target in True, None, False:
        say_step(step(0, sees_target=sees_target))
        assert ("doubtful" in capsys.readouterr().err) == (sees_target is False)
        is_red = (draw_step(scene, step(0, sees_target=sees_target))[2] == [220, 0, 0]).all()
        assert is_red == (sees_target is False)


def test_the_viewer_logs_what_the_loop_saw_and_did(grasp):
    rerun = pytest.importorskip("rerun")
    stream = rerun.RecordingStream("test")
    stream.save("run.rrd")
    viewer, doubtful = Viewer(grasp, stream), step(1, live=True, sees_target=False)
    viewer(step(0))
    viewer(doubtful)
    viewer.close()
    stream.disconnect()
    rows = {}
    for chunk in rerun.chunk.RrdReader("run.rrd").stream():
        batch = chunk.to_record_batch()
        for row in batch.select([name for name in batch.schema.names if name != "log_time"]).to_pylist():
            rows.setdefault((chunk.entity_path, row.get("step")), {}).update(row)

    def logged(path, column, kind):
        return np.frombuffer(bytes(rows[path, 1][column][0]), kind)

    np.testing.assert_array_equal(logged("/camera", "Image:buffer", np.uint8), doubtful.frame.rgb.ravel())
    np.testing.assert_array_equal(logged("/translation", "Image:buffer", np.uint8), doubtful.decision.seen.ravel())
    np.testing.assert_array_equal(logged("/depth", "DepthImage:buffer", np.float32), doubtful.frame.depth_m.ravel())
    assert len(logged("/translated_depth", "DepthImage:buffer", np.float32)) == 32 * 32
    assert rows["/displacement_mm/y", 1]["Scalars:scalars"] == [-2]
    assert rows["/timing_ms/latency", 1]["Scalars:scalars"] == [3]
    assert rows["/timing_ms/frame_age", 1]["Scalars:scalars"][0] >= 250
    assert ["doubtful" in rows["/status", index]["TextDocument:text"][0] for index in (0, 1)] == [False, True]
    assert [bool(rows["/camera/doubt", index].get("Boxes2D:labels")) for index in (0, 1)] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="Only there can the display be taken away")
def test_with_no_display_the_viewer_is_refused(scene, monkeypatch, tmp_path):
    pytest.importorskip("rerun")
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="--save"), open_viewer(scene):
        pass
