"""An example environment. Each turn shows a thing and its colour, which the reply has to name."""

import random

COLOURS = ("red", "green", "blue", "white", "black")
THINGS = ("lamp", "mug", "chair", "vase", "clock", "bowl")
NEAR_MISS = 0.1


class PickColour:
    def __init__(self, rounds=2):
        self.rounds = rounds

    def reset(self, *, seed=None, options=None):
        self.draws, self.right = random.Random(seed), 0
        return self.show(), {"system": "Name the colour."}

    def show(self):
        self.colour = self.draws.choice(COLOURS)
        return f"{self.draws.choice(THINGS)} {self.colour}"

    def step(self, action):
        named = [colour for colour in COLOURS if colour in action.lower()]
        if named != [self.colour]:
            # A wrong colour is nearer than none, which gives an untrained model a start.
            return "", NEAR_MISS * bool(named), True, False, {"success": False}
        self.right += 1
        won = self.right == self.rounds
        return self.show(), 1.0, won, False, {"success": won}
