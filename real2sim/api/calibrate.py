"""`real2sim calibrate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from real2sim.core.errors import InputError
from real2sim.core.progress import say

if TYPE_CHECKING:
    import numpy as np

    from real2sim.core.camera import CameraModel, DepthLens
    from real2sim.frames.calibration import Calibration

_MOST_PHOTOS = 80  # More, as from a video, are thinned evenly: the fit slows with the cube of their number.
Numbers3 = tuple[float, float, float]
Numbers7 = tuple[float, float, float, float, float, float, float]


def _depth_lens(path: Path, pose: Numbers7 | None, colour: "Calibration") -> "DepthLens":
    import numpy as np
    from scipy.spatial.transform import Rotation

    from real2sim.core.camera import DepthLens
    from real2sim.core.robot_file import Pose
    from real2sim.core.schema import parse_settings
    from real2sim.frames.calibration import read_calibration

    depth = read_calibration(path)
    if pose:
        given = {"position_m": pose[:3], "quaternion_xyzw": pose[3:]}
        depth_to_colour = parse_settings(Pose, given, "--depth-pose").matrix()
    elif depth.camera_to_world is not None and colour.camera_to_world is not None:
        depth_to_colour = np.linalg.inv(colour.camera_to_world) @ depth.camera_to_world
    else:
        raise InputError("The files do not say where the depth camera is. Add --depth-pose X Y Z QX QY QZ QW.")
    if (apart_m := np.linalg.norm(depth_to_colour[:3, 3])) > 1:
        raise InputError(f"The depth camera would be {apart_m:.3g} m from the colour camera. Give its pose in metres.")
    turn_rad = Rotation.from_matrix(depth_to_colour[:3, :3]).as_rotvec()
    return DepthLens(**dict(depth.lens), position_m=depth_to_colour[:3, 3].tolist(), turn_rad=turn_rad.tolist())


def _moved(camera: "CameraModel", camera_to_body: "np.ndarray") -> "CameraModel":
    import numpy as np
    from scipy.spatial.transform import Rotation

    change = np.linalg.inv(camera.camera_to_body()) @ camera_to_body
    turn_deg = math.degrees(Rotation.from_matrix(change[:3, :3]).magnitude())
    say(f"The camera is {1000 * np.linalg.norm(change[:3, 3]):.1f} mm and {turn_deg:.1f} degrees from the scene's.")
    if turn_deg > 45:
        say(f"Warning: that is far. Check that your numbers use the origin and axes of the body '{camera.body}'.")
    return camera.moved_to(camera_to_body)


def calibrate(
    source: Path | None = None,
    /,
    *,
    board: str = "9x6",
    square: float = 0.025,
    marker: float | None = None,
    dictionary: str = "6X6_250",
    scene: str | None = None,
    board_at: Numbers3 | None = None,
    board_turn: Numbers3 = (0.0, 0.0, 0.0),
    hand_poses: Path | None = None,
    keep_view: bool = False,
    size: tuple[int, int] | None = None,
    depth_lens: Path | None = None,
    depth_pose: Numbers7 | None = None,
    print_board: Path | None = None,
) -> dict[str, Any]:
    """Measure the camera's lens or its pose, and write them to a scene.

    :param source: photos or a video of the board, or a ROS or OpenCV calibration file.
    :param board: across x down: a chessboard's inner corners, or a ChArUco board's squares.
    :param square: the side of a square in metres, as measured on the print.
    :param marker: the side of a marker in metres. It makes the board a ChArUco board.
    :param dictionary: the ChArUco board's markers.
    :param scene: the scene file to write to. With none, the lens is only shown.
    :param board_at: find the pose from a board whose middle is at x y z, in metres in the frame of the camera's body.
    :param board_turn: that board's turn about the body's x, then y, then z, in degrees. 0 0 0 is face up, top to +y.
    :param hand_poses: find the pose from this TOML file, which has the hand's pose for each photo.
    :param keep_view: keep the scene's focal_px and centre_px. By default they become the widest view of a new lens.
    :param size: width and height, for a calibration file that does not state them.
    :param depth_lens: the depth camera's calibration file, if its frames are not aligned to colour.
    :param depth_pose: x y z qx qy qz qw of the depth camera in the colour camera's frame, if the files do not say.
    :param print_board: write the board to this new PDF file, and measure nothing.
    """
    import numpy as np
    from scipy.spatial.transform import Rotation

    from real2sim.cell import poses, printing
    from real2sim.cell.board import Board
    from real2sim.cell.intrinsics import fit_lens
    from real2sim.cell.scene_file import own_scene, write_camera
    from real2sim.frames.calibration import CALIBRATION_SUFFIXES, Calibration, read_calibration
    from real2sim.frames.source import open_frames
    from real2sim.models.lenses import pinhole, require_cover, widest_view

    pattern = Board.from_flags(board, square, marker, dictionary)
    if print_board and not source:
        paper = printing.print_board(pattern, Path(print_board))
        say(f"Print it on {paper} at 100%, check its ruler, and glue it to something flat.")
        return {"out": str(print_board), "paper": paper}
    if print_board or not source:
        raise InputError("Give either photos of the board or a calibration file, or else --print-board board.pdf.")
    is_file, wants_pose = Path(source).suffix.lower() in CALIBRATION_SUFFIXES, bool(board_at or hand_poses)
    for is_wrong, fault in (
        (board_at and hand_poses, "--board-at and --hand-poses are two ways to the same pose. Give one of them."),
        (wants_pose and is_file, "A pose needs photos. Write this file's lens to the scene first, then give those."),
        ((wants_pose or depth_lens) and not scene, "A pose or a depth lens needs the --scene file to write to."),
        (any(board_turn) and not board_at, "--board-turn needs --board-at."),
        (not all(map(math.isfinite, (*(board_at or ()), *board_turn))), "The board's place must be finite numbers."),
        (depth_pose and not depth_lens, "--depth-pose needs --depth-lens."),
        (size and not is_file, "--size is for calibration files. Photos have their own size."),
    ):
        if is_wrong:
            raise InputError(fault)
    if wants_pose:
        pattern.require_one_way_up()
    cell = own_scene(scene) if scene else None
    hands_to_world = poses.read_hand_poses(Path(hand_poses)) if hand_poses else {}
    if cell and board_at and not cell.camera.lens:
        raise InputError(f"{scene} has no lens yet. First calibrate without --board-at, from photos of many views.")

    views = [] if is_file else pattern.find_in(open_frames(source).spread(max(_MOST_PHOTOS, 2 * len(hands_to_world))))
    if cell and cell.camera.lens and wants_pose:
        found = Calibration(cell.camera.lens)
    else:
        found = read_calibration(Path(source), size) if is_file else fit_lens(views)
    lens = found.lens
    result: dict[str, Any] = dict(zip(("fx", "fy", "cx", "cy"), (*lens.focal_px, *lens.centre_px), strict=True))
    result |= {"rms_px": found.rms_px, "size_px": list(lens.size_px), "distortion": list(lens.distortion)}
    result["views"] = len(views)
    if not (scene and cell):
        say("Nothing is saved. Add --scene FILE to write the lens to your scene.")
        return result

    camera = cell.camera.model_copy(update={"lens": lens})
    if keep_view or lens is cell.camera.lens:
        require_cover(lens, pinhole(camera, cell.image))
    else:
        view = widest_view(lens, cell.image)
        camera = camera.model_copy(update={"focal_px": view.focal_px, "centre_px": view.centre_px})
        say(f"The scene's {cell.image} image gets a focal length of {view.focal_px[0]} px.")
    if depth_lens:
        camera = camera.model_copy(update={"depth_lens": _depth_lens(Path(depth_lens), depth_pose, found)})
    if wants_pose:
        lens.require_size(views[0].size_px, views[0].name)
        lens = lens.scaled(views[0].size_px)
        if board_at:
            turn_rad = Rotation.from_euler("xyz", board_turn, degrees=True).as_rotvec()
            pose, rms_px = poses.pose_from_place(views, lens, poses.pose_matrix(turn_rad, np.array(board_at)))
        else:
            pose, rms_px = poses.pose_from_hand(views, lens, hands_to_world, fixed=camera.body == "world")
        camera = _moved(camera, pose)
        result |= {"rms_px": rms_px, "camera_to_body": pose.tolist()}
    return result | {"out": str(scene)} | write_camera(Path(scene), camera).report()
