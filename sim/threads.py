"""How many threads the physics and the renderer use."""

import numba

# The cores that this process may run on, unless the environment variable NUMBA_NUM_THREADS says fewer.
THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
