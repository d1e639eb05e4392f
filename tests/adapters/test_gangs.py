"""What a process remembers of stored gangs."""

import weakref

from phalanx.adapters.postgres.gangs import Gangs
from phalanx.model.jobs.gangs import Gang


async def test_an_old_gang_is_known_while_it_is_in_use_and_then_let_go():
    gangs, used, unused = Gangs(), Gang((), 0), Gang((), 1)
    key, watch = gangs.id_of(used), weakref.ref(unused)
    gangs.id_of(unused)
    del unused

    for minimum in range(2, 3000):
        gangs.id_of(Gang((), minimum))

    assert watch() is None
    assert (await gangs.read(None, [key]))[key] is used
