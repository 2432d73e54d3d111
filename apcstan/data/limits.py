"""Sizes past which a model is refused at once. Each is far above real use."""

MOST_ROWS = 10_000_000
MOST_LEVELS = 1_000  # of one term or categorical covariate
MOST_COEFFICIENTS = 4_000
MOST_NUMBERS = 500_000_000  # in one matrix, such as rows by covariates: 4 GB
MOST_NODES = 200_000  # groups or people with effects of their own
MOST_IN_LEAVES = 500_000  # coefficients of all those
