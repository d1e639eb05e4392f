"""How many random cases the tests try. `make test` is quick, and PHALANX_TEST_FULL=1 tries them all."""

import os

IS_FULL = bool(os.environ.get("PHALANX_TEST_FULL"))


def seeds(first, count):
    return range(first, first + (count if IS_FULL else count // 3))
