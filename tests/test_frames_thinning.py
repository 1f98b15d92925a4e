"""Some of a video's frames, against decoding all of them."""

from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from test_frames_files import encode, smooth

import real2sim.frames.video
from real2sim.frames.video import Video

X264 = "bframes=3:b-adapt=0:scenecut=0"


def panning(count=60):
    wide = cv2.resize(smooth(), (96 + 4 * count, 64))
    return [np.ascontiguousarray(wide[:, 4 * index :][:, :96]) for index in range(count)]


def assert_thins_as_a_full_decode(path):
    with av.open(str(path)) as container:
        every = [picture.to_ndarray(format="rgb24") for picture in container.decode(video=0)]
    video = Video(str(path))
    for first, stride in (0, 2), (3, 1), (1, 7), (9, 20), (11, 24), (len(every) - 1, 5):
        picked = [picture.to_ndarray(format="rgb24") for picture in video.pictures(first, stride)]
        np.testing.assert_array_equal(picked, every[first::stride], f"from {first} by {stride}")


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "h264", {"x264-params": X264}),
        ("a.mkv", "h264", {"x264-params": f"{X264}:open-gop=1"}),
        ("a.mp4", "h264", {"x264-params": "intra-refresh=1"}),  # Its key frames are whole only some frames later.
        ("a.avi", "h264", {"x264-params": X264}),  # AVI stores no time stamps.
        ("a.ts", "h264", {"x264-params": f"{X264}:open-gop=1"}),
        ("a.mov", "hevc", {"x265-params": "log-level=none"}),
        ("a.mp4", "libsvtav1", {}),
        ("a.webm", "libvpx-vp9", {"cpu-used": "8"}),
        ("a.avi", "mpeg4", {"bf": "2"}),
        ("a.mpg", "mpeg2video", {"bf": "2"}),
    ],
)
def test_thinning_gives_the_frames_of_a_full_decode(name, codec, options):
    encode(name, panning(), codec, gop_size=10, options=options)
    assert_thins_as_a_full_decode(name)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.ts"])
def test_so_does_a_video_that_was_cut_between_key_frames(name):
    encode("a.mp4", panning(), "h264", gop_size=10, options={"x264-params": X264})
    with av.open("a.mp4") as whole, av.open(name, "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        packets = [packet for packet in whole.demux() if packet.size]
        for packet in packets[5 if name == "cut.ts" else 0 :]:
            if name == "cut.mp4":  # Its edit list hides what lies before time 0.
                packet.pts, packet.dts = packet.pts - 4 * packet.duration, packet.dts - 4 * packet.duration
            packet.stream = stream
            cut.mux(packet)
    assert_thins_as_a_full_decode(name)


def test_thinning_decodes_only_from_the_key_frame_before_each_wanted_one(monkeypatch):
    encode("a.mp4", panning(), "h264", gop_size=10, options={"x264-params": "bframes=0:scenecut=0"})
    video, fed, decoded = Video("a.mp4"), [], real2sim.frames.video._decoded

    def counting(decoder, packets, times):
        fed.append(len(packets := list(packets)))
        return decoded(decoder, packets, times)

    monkeypatch.setattr(real2sim.frames.video, "_decoded", counting)
    assert len(list(video.pictures(2, 21))) == 3
    assert fed == [3, 4, 5]


def test_real_videos_thin_as_a_full_decode(real_data):
    assert_thins_as_a_full_decode(Path(real_data, "franka-videos/0003/2.mp4"))
