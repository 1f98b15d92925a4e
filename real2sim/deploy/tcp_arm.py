"""The client of the line protocol that docs/tcp-protocol.md defines."""

import math
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.arm import ArmLost, ArmRefused, ArmState
from real2sim.core.devices import Origin
from real2sim.core.errors import InputError

VERSION = "1"
NO_SENSOR = "-"
LONGEST_LINE = 1024
_REPLY_S = 1.0
_RIG_REPLY_S = 10.0  # Its time is simulated, so a busy computer is no lost link.


def tcp_address(spec: str) -> tuple[str, int]:
    with suppress(ValueError):
        url = urlsplit(spec)
        if url.scheme == "tcp" and url.hostname and url.port and url.username is None:
            return url.hostname, url.port
    raise InputError("A robot's address must be tcp://HOST:PORT, such as tcp://127.0.0.1:7000.")


def number_words(values: Sequence[float] | np.ndarray) -> list[str]:
    """With no exponent, which some controllers cannot parse."""
    return [f"{value:.8f}" for value in values]


def pose_words(pose: np.ndarray) -> list[str]:
    return number_words([*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()])


def parse_pose(words: Sequence[str]) -> np.ndarray:
    """Raises ValueError. A NaN is passed on, for the guard to name."""
    x, y, z, qx, qy, qz, qw = map(float, words)
    if not math.isfinite(length := math.hypot(qx, qy, qz, qw)):
        return np.full((4, 4), np.nan)
    if abs(length - 1) > 0.01:
        raise ValueError("the quaternion must have length 1")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat([qx, qy, qz, qw]).as_matrix(), (x, y, z)
    return pose


class Link:
    """Numbered requests, each with one reply."""

    def __init__(self, spec: str, reply_s: float = _RIG_REPLY_S) -> None:
        self.reply_s, self._number, self._received = reply_s, 0, b""
        try:
            self._socket = socket.create_connection(tcp_address(spec), reply_s)
        except OSError as error:
            raise ArmLost(str(error)) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _line(self, deadline_s: float) -> str:
        while b"\n" not in self._received:
            if len(self._received) > LONGEST_LINE:
                raise ArmLost("its reply is not a line of the protocol")
            if (left_s := deadline_s - time.monotonic()) <= 0:
                raise TimeoutError("timed out")
            self._socket.settimeout(left_s)
            if not (more := self._socket.recv(4096)):
                raise ArmLost("it closed the connection")
            self._received += more
        line, self._received = self._received.split(b"\n", 1)
        return "".join(letter if letter.isprintable() else " " for letter in line.decode("ascii", "replace"))

    def ask(self, *request: str) -> list[str]:
        """The words after OK."""
        self._number += 1
        number, deadline_s = str(self._number), time.monotonic() + self.reply_s
        try:
            self._socket.settimeout(self.reply_s)
            self._socket.sendall(f"{number} {' '.join(request)}\n".encode())
            while (words := self._line(deadline_s).split())[:1] != [number]:
                pass  # The reply to a request that Ctrl-C cut short.
        except OSError as error:
            raise ArmLost(f"{request[0]} got no reply ({error})") from error
        if words[1:2] == ["OK"]:
            return words[2:]
        if words[1:2] == ["REFUSED"] and request[0] in ("MOVE", "GRIP"):
            raise ArmRefused(" ".join(words[2:]))
        raise ArmLost(f"it answered {request[0]} with: {' '.join(words[1:])}")

    def close(self) -> None:
        self._socket.close()


class TcpArm:
    def __init__(self, spec: str) -> None:
        self._link = Link(spec)
        try:
            if (hello := self._link.ask("HELLO", VERSION)[:2]) not in ([VERSION, "real"], [VERSION, "rig"]):
                raise ArmLost(f"it must answer HELLO with 'OK {VERSION} real', but said 'OK {' '.join(hello)}'")
        except ArmLost:
            self.close()
            raise
        self.origin: Origin = "rig" if hello[1] == "rig" else "camera"
        if self.origin != "rig":
            self._link.reply_s = _REPLY_S

    def read(self) -> ArmState:
        words = self._link.ask("READ")
        try:
            *pose, fx, fy, fz, opening, holding = words
            return ArmState(
                parse_pose(pose),
                None if fx == NO_SENSOR else np.array([float(fx), float(fy), float(fz)]),
                None if opening == NO_SENSOR else float(opening),
                {NO_SENSOR: None, "0": False, "1": True}[holding],
            )
        except (ValueError, KeyError) as error:
            raise ArmLost(f"its reply to READ is not the 12 values of a state ({error}): {' '.join(words)}") from error

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        self._link.ask("MOVE", *pose_words(flange_to_base), *number_words([duration_s]))

    def grip(self, close: bool) -> None:
        self._link.ask("GRIP", str(int(close)))

    def stop(self) -> None:
        with suppress(ArmLost):  # The server's watchdog then stops the arm.
            self._link.ask("STOP")

    def close(self) -> None:
        self._link.close()
