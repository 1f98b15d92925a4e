"""`real2sim reset-rig`."""

import json
from contextlib import closing
from typing import Any

from real2sim.core.errors import InputError

RIG_PORT = 7000


def ask_rig(verb: str, port: int, *words: str) -> dict[str, Any]:
    """One of the rig's own requests. RESET and TRUTH give the ground truth of the episode so far."""
    from real2sim.core.arm import ArmLost
    from real2sim.deploy.tcp_arm import Link

    try:
        with closing(Link(f"tcp://127.0.0.1:{port}")) as link:
            return dict(json.loads(" ".join(link.ask(verb, *words))))
    except (ArmLost, ValueError, TypeError) as error:
        raise InputError(f"No rig answers on port {port}: {error}. Start `real2sim serve-rig` first.") from error


def reset_rig(*, port: int = RIG_PORT) -> dict[str, Any]:
    """Give a served rig a new peg or object and a new start. It suits --reset.

    :param port: the --port of serve-rig.
    """
    return ask_rig("RESET", port)
