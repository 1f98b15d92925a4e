from pathlib import Path

import pytest
from stand_ins import taught

from real2sim.core.errors import InputError
from real2sim.core.robot_file import read_robot_file, write_robot_file


@pytest.fixture
def edited(scene):
    """Reads a checked file after one piece of its text was replaced."""

    def read(old, new):
        write_robot_file(path := Path("robot.toml"), taught(scene))
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new), encoding="utf-8-sig", newline="\r\n")
        return read_robot_file(path)

    return read


def test_limits_may_be_edited_in_any_editor_and_the_check_holds(scene, edited):
    robot = edited("force_n = 40.0", "force_n = 25  # Gently.")
    robot.require_check(scene)
    assert (robot.limits.force_n, robot.place) == (25, taught(scene).place)


@pytest.mark.parametrize(("old", "new"), [("0.16]", "0.17]"), ("origin_m = [0.4", "origin_m = [0.41"), (":1", ":2")])
def test_editing_the_geometry_or_the_arm_voids_the_check(scene, edited, old, new):
    with pytest.raises(InputError, match="void"):
        edited(old, new).require_check(scene)


def test_another_calibration_voids_the_check(scene):
    moved = scene.model_copy(update={"camera": scene.camera.model_copy(update={"focal_px": (191.0, 190.0)})})
    with pytest.raises(InputError, match="void"):
        taught(scene).require_check(moved)
    taught(scene).require_check(scene.model_validate_json(scene.model_dump_json()))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.16]", "160]", "in metres"),
        ("force_n = 40.0", "force_n = nan", "finite"),
        ("force_n = 40.0", "forse_n = 20", "Did you mean 'force_n'"),
        ("speed_m_per_s = 0.05", "speed_m_per_s = 50", "speed_m_per_s"),
        ("format_version = 1", "format_version = 2", "newer"),
        ("[place]", "[place", "UTF-8 TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(edited, old, new, message):
    with pytest.raises(InputError, match=message):
        edited(old, new)


def test_a_file_is_for_the_arm_that_it_was_taught_on(scene):
    for robot, identity in (taught(scene), "tcp://127.0.0.1:2"), (taught(scene, origin="rig"), "tcp://127.0.0.1:1"):
        with pytest.raises(InputError, match="was taught on"):
            robot.require_arm(identity, "camera")
