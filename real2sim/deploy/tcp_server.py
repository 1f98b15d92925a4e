"""Presents an `Arm` in simulated time over the line protocol, on loopback. examples/ has a server for a real arm."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

from real2sim.core.arm import Arm, ArmLost, ArmRefused
from real2sim.core.errors import InputError
from real2sim.deploy.tcp_arm import LONGEST_LINE, NO_SENSOR, VERSION, number_words, parse_pose, pose_words

Extras = Mapping[str, Callable[[list[str]], str]]  # By its verb, the answer to the rest of a request.
_HANDOVER_S = 1.0  # A client that has just left may not have been noticed yet.


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, arm: Arm, port: int, extras: Extras) -> None:
        super().__init__(("127.0.0.1", port), _Connection)
        self.arm, self.extras, self.in_use = arm, extras, threading.Lock()


class _Connection(StreamRequestHandler):
    server: _Server
    disable_nagle_algorithm = True
    _drives = False

    def handle(self) -> None:
        with suppress(OSError):
            # Anything else, such as a request that a web page makes, ends the connection.
            while (line := self.rfile.readline(LONGEST_LINE)).endswith(b"\n") and line[:1].isdigit():
                number, *request = line.decode("ascii", "replace").split() or [""]
                try:
                    reply = ["OK", *self._answer(request)]
                except ArmRefused as error:
                    reply = ["REFUSED", str(error)]
                except (ArmLost, ValueError) as error:
                    reply = ["FAULT", str(error)]
                self.wfile.write(f"{number} {' '.join(reply)}\n".encode())

    def finish(self) -> None:
        if self._drives:
            self.server.arm.stop()
            self.server.in_use.release()
        super().finish()

    def _answer(self, request: list[str]) -> list[str]:
        arm = self.server.arm
        match request:
            case ["HELLO", version] if version == VERSION:
                self._drives = self._drives or self.server.in_use.acquire(timeout=_HANDOVER_S)
                if not self._drives:
                    raise ValueError("another client has the arm")
                return [VERSION, "rig" if arm.origin == "rig" else "real"]
            case [verb, *words] if verb in self.server.extras:
                return [self.server.extras[verb](words)]
            case _ if not self._drives:
                raise ValueError(f"say HELLO {VERSION} first")
            case ["READ"]:
                state = arm.read()
                force = [NO_SENSOR] * 3 if state.force_n is None else number_words(state.force_n)
                opening = [NO_SENSOR] if state.opening_m is None else number_words([state.opening_m])
                holding = NO_SENSOR if state.holding is None else str(int(state.holding))
                return [*pose_words(state.flange_to_base), *force, *opening, holding]
            case ["MOVE", *pose, duration_s]:
                arm.move(parse_pose(pose), float(duration_s))
            case ["GRIP", "0" | "1" as close]:
                arm.grip(close == "1")
            case ["STOP"]:
                arm.stop()
            case _:
                raise ValueError("unknown request")
        return []


@contextmanager
def serve_arm(arm: Arm, port: int = 0, extras: Extras | None = None) -> Iterator[str]:
    """Yields the value for --robot. Port 0 takes a free one. `extras` are further verbs, which need no HELLO."""
    try:
        server = _Server(arm, port, extras or {})
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another port.") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
