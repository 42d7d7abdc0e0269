import random
from itertools import pairwise

import pytest

from cluster.pages.timeline_labels import NARROWEST, rooms_for

ROUNDING = 0.02


@pytest.mark.parametrize("screen", NARROWEST)
def test_the_newest_flag_is_named_and_each_label_has_a_stretch_beside_its_flag_to_itself(screen):
    rng = random.Random(1)
    for _ in range(500):
        flags = sorted((rng.random() ** 2 for _ in range(rng.randint(1, 8))), reverse=True)
        rooms, stretches = rooms_for(flags, screen), []
        for at, room in zip(flags, rooms, strict=True):
            if room:
                start, width = float(room.x[:-1]), float(room.width[:-1])
                assert abs(start + width * (room.side == "before") - at * 100) < ROUNDING
                assert width > NARROWEST[screen] * 100 - ROUNDING
                stretches.append((start, start + width))
        assert rooms[0]
        assert all(older[1] < newer[0] + ROUNDING for newer, older in pairwise(stretches))
