"""The defaults that the commands, study files and the experiments share. It imports little."""

from typing import Literal

Method = Literal["edit", "add", "project"]

AWARE, BEHAVIOUR = "verbalised", "refusal-384"

ALPHAS = (-1.0, 1.0)
ROWS = 800
CONTROLS = 3

SCANNED_ALPHAS = (0.25, 0.5, 1.0, 2.0, 4.0)
SCANNED_SHARES = (0.05, 0.1, 0.2, 0.4, 0.8)
"""Each with both signs. The second are relative alphas."""
SCANNED_PROJECTIONS = (-1.0, -0.5)
SPANS = 16

BASES = 150
CONTINUATIONS = 8
BETWEEN = (0.1, 0.9)
MIN_TOKENS = 200
