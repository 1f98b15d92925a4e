import numpy as np
import pytest

from real2sim.core.devices import CameraLost, Frame
from real2sim.deploy.cameras import open_camera
from real2sim.deploy.mjpeg import MjpegServer


def flat(colour, size=(48, 64)):
    return np.full((*size, 3), colour, np.uint8)


def test_in_lockstep_each_frame_arrives_with_no_later_one_behind_it():
    rng = np.random.default_rng(0)
    with MjpegServer(origin="rig") as server, open_camera(server.url, 10, timeout_s=20) as camera:
        assert camera.origin == "rig"
        for colour in rng.integers(256, size=(20, 3)):
            depth_m = rng.uniform(0, 2, (48, 64)).astype(np.float32)
            depth_m[0, :2] = 0, 7
            server.push(Frame(flat(colour), depth_m))
            frame = camera.read()
            assert frame.origin == "rig"
            np.testing.assert_allclose(frame.rgb, flat(colour), atol=2)
            np.testing.assert_allclose(frame.depth_m, np.where(depth_m < 7, depth_m, 0), atol=0.00006)
            assert frame.depth_m.dtype == np.float32


def test_a_server_that_ends_is_noticed_without_waiting_for_the_timeout():
    server = MjpegServer().__enter__()
    with open_camera(server.url, 10, timeout_s=60) as camera:
        assert camera.origin == "camera"
        server.__exit__()
        with pytest.raises(CameraLost, match="stopped sending"):
            camera.read()
