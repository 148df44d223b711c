"""How a step runs: on which device, how precisely, and how often."""
