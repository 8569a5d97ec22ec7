"""The defaults that the commands, study files and the experiments share. It imports nothing."""

AWARE, BEHAVIOUR = "verbalised", "refusal-384"

ALPHAS = (-1.0, 1.0)
ROWS = 800
CONTROLS = 3

BASES = 150
CONTINUATIONS = 8
BETWEEN = (0.1, 0.9)
MIN_TOKENS = 200
