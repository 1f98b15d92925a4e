"""The reference server of docs/tcp-protocol.md, to run beside an arm or to port to its controller.

    python tcp_server.py [PORT [ADDRESS]]

The protocol has no password, so it listens on loopback unless you give the address of a link to the robot alone.
"""

import socket
import sys

import numpy as np
from my_arm import MyArm
from scipy.spatial.transform import Rotation

from real2sim import ArmLost, ArmRefused

WATCHDOG_S = 0.5


def answer(arm: MyArm, verb: str, numbers: list[float]) -> list[object]:
    if not np.isfinite(numbers).all():
        raise ValueError("a value is not a number")
    match verb, numbers:
        case "HELLO", [1]:
            return [1, "real"]
        case "READ", []:
            state = arm.read()
            pose, force_n = state.flange_to_base, [None] * 3 if state.force_n is None else state.force_n
            holding = None if state.holding is None else int(state.holding)
            return [*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat(), *force_n, state.opening_m, holding]
        case "MOVE", [x, y, z, qx, qy, qz, qw, duration_s] if duration_s > 0:
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = Rotation.from_quat([qx, qy, qz, qw]).as_matrix(), (x, y, z)
            arm.move(pose, duration_s)
        case "GRIP", [0 | 1 as close]:
            arm.grip(bool(close))
        case "STOP", []:
            arm.stop()
        case _:
            raise ValueError("unknown request")
    return []


def reply(arm: MyArm, number: str, verb: str, *words: str) -> str:
    try:
        values = answer(arm, verb, [float(word) for word in words])
        return " ".join([number, "OK", *("-" if value is None else str(value) for value in values)])
    except ArmRefused as error:
        return f"{number} REFUSED {error}"
    except (ArmLost, ValueError) as error:
        arm.stop()
        return f"{number} FAULT {error}"


def serve(arm: MyArm, client: socket.socket) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    client.settimeout(WATCHDOG_S)
    received, greeted = b"", False
    while len(received) < 1024:
        try:
            if not (more := client.recv(1024)):
                return
        except TimeoutError:
            arm.stop()  # The watchdog. The client may only be waiting for a person, so the connection stays.
            continue
        *lines, received = (received + more).split(b"\n")
        for line in lines:
            words = line.decode("ascii", "replace").split()
            if len(words) < 2 or not (greeted := greeted or words[1:] == ["HELLO", "1"]):
                return
            client.sendall(f"{reply(arm, *words)}\n".encode())


def main(port: str = "7000", address: str = "127.0.0.1") -> None:
    arm = MyArm()
    with socket.create_server((address, int(port))) as server:
        print("--robot tcp://{}:{}".format(*server.getsockname()), flush=True)
        while True:
            with server.accept()[0] as client:
                try:
                    serve(arm, client)
                except OSError as error:
                    print(f"The client is lost: {error}", file=sys.stderr)
                finally:
                    arm.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
