"""The line protocol: its client, the rig's server and the reference server, each against text written by hand."""

import importlib
import socket
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from conftest import REPOSITORY
from stand_ins import Clock, PerfectArm

from real2sim.core.arm import ArmLost, ArmRefused
from real2sim.core.errors import InputError
from real2sim.deploy.arms import open_arm
from real2sim.deploy.tcp_arm import tcp_address
from real2sim.deploy.tcp_server import serve_arm

QUARTER_TURN = np.array([[0, -1, 0, 0.5], [1, 0, 0, -0.1], [0, 0, 1, 0.3], [0, 0, 0, 1]])


@contextmanager
def one_client(serve):
    """Yields the address at which `serve` is given its connection."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def accept():
            with server.accept()[0] as client:
                serve(client)

        (thread := threading.Thread(target=accept, daemon=True)).start()
        yield f"tcp://127.0.0.1:{server.getsockname()[1]}"
        thread.join(20)


def scripted(replies, heard):
    def serve(client):
        with client.makefile() as lines:
            for reply in replies:
                heard.append(lines.readline())
                client.sendall(reply.encode())
            lines.readline()

    return one_client(serve)


def test_the_client_speaks_the_documented_lines():
    replies = (
        "1 OK 1 real KRC4\r\n",
        "1 OK\n2 OK .5 -0.1 3e-1 0 0 0.70711 0.70711 1 2 3 - 1\n",
        "3 OK\n",
        "4 REFUSED A4\n",
    )
    with scripted(replies, heard := []) as spec, open_arm(spec) as arm:
        state = arm.read()
        arm.move(QUARTER_TURN, 0.1)
        with pytest.raises(ArmRefused, match="A4"):
            arm.grip(True)
        with pytest.raises(ArmLost, match="closed"):
            arm.read()
        arm.stop()
    np.testing.assert_allclose(state.flange_to_base, QUARTER_TURN, atol=1e-9)
    assert (arm.origin, state.force_n.tolist(), state.opening_m, state.holding) == ("camera", [1, 2, 3], None, True)
    move = "3 MOVE 0.50000000 -0.10000000 0.30000000 0.00000000 0.00000000 0.70710678 0.70710678 0.10000000\n"
    assert heard == ["1 HELLO 1\n", "2 READ\n", move, "4 GRIP 1\n"]


@pytest.mark.parametrize(
    "reply", ["2 OK 1 2 3\n", "2 OK 0 0 0 0 0 0 2 - - - - -\n", "2 FAULT emergency stop\n", "x" * 2000, ""], ids=len
)
def test_a_wrong_or_missing_reply_is_a_lost_link(reply):
    with scripted(["1 OK 1 real\n", reply], []) as spec, open_arm(spec) as arm, pytest.raises(ArmLost):
        arm.read()


def test_the_server_lends_its_arm_to_one_client_and_stops_it_when_that_leaves():
    served = PerfectArm(Clock(), np.eye(4), "rig", None)
    with serve_arm(served) as spec:
        with open_arm(spec) as arm:
            arm.move(QUARTER_TURN, 0.1)
            with pytest.raises(InputError, match="another client"), open_arm(spec):
                pass
            with socket.create_connection(tcp_address(spec)) as other, other.makefile() as lines:
                other.sendall(b"1 GRIP 0\n")
                assert lines.readline().startswith("1 FAULT")
        with open_arm(spec) as arm:
            assert (arm.origin, arm.read().force_n, [name for _, name, _ in served.log]) == (
                "rig",
                None,
                ["move", "stop"],
            )
            np.testing.assert_allclose(arm.read().flange_to_base, QUARTER_TURN, atol=1e-7)


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "examples/own_arm")


def test_the_reference_servers_watchdog_stops_a_move_when_the_client_falls_silent(example):
    reference, stopped = importlib.import_module("tcp_server"), threading.Event()
    own = reference.MyArm()
    own.stop = lambda stop=own.stop: stop() or stopped.set()
    with one_client(lambda client: reference.serve(own, client)) as spec, open_arm(spec) as arm:
        goal = arm.read().flange_to_base
        goal[0, 3] -= 0.4
        arm.move(goal, 1000)
        stopped.clear()
        assert stopped.wait(20)
        assert 0.45 < arm.read().flange_to_base[0, 3] == arm.read().flange_to_base[0, 3] < 0.5
        goal[0, 3] = 2
        with pytest.raises(ArmRefused, match="out of reach"):
            arm.move(goal, 1)


def test_a_users_class_is_a_robot(example):
    with open_arm("my_arm:MyArm") as arm:
        assert arm.read().flange_to_base[:3, 3].tolist() == [0.5, 0, 0.4]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("iiwa", "names no robot"),
        ("tcp://127.0.0.1", "HOST:PORT"),
        ("my_arm:Arm", "Cannot load"),
        ("io:StringIO", "lacks"),
    ],
)
def test_a_bad_robot_flag_is_named(example, spec, message):
    with pytest.raises(InputError, match=message), open_arm(spec):
        pass
