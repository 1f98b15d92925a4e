"""Two cameras as one."""

from dataclasses import replace

from real2sim.core.devices import Camera, Frame, Origin
from real2sim.core.errors import InputError


class CameraPair:
    """Its frames are the first camera's, each with the second's under `second`, and as old as the older of the two."""

    def __init__(self, first: Camera, second: Camera) -> None:
        if first.origin != second.origin:
            raise InputError("One of the two cameras is the rig's, and the other is not. Give both of one cell.")
        self.first, self._second = first, second
        self.origin: Origin = first.origin

    def read(self) -> Frame | None:
        if (first := self.first.read()) is None or (second := self._second.read()) is None:
            return None
        if first.arrived_s is None or second.arrived_s is None:
            if first.arrived_s != second.arrived_s:
                raise InputError("One of the two cameras is live, and the other is a file. Give two of a kind.")
            return replace(first, second=second)
        return replace(first, second=second, arrived_s=min(first.arrived_s, second.arrived_s))
