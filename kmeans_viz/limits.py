"""Limits on input size. Input beyond them raises `InputError` before any long computation."""

MAX_POINTS = 2_000_000
MAX_COLUMNS = 4_096
MAX_VALUES = 100_000_000  # points times columns: 800 MB as float64
MAX_MAGNITUDE = 1e100  # squares of larger values could overflow once summed
MIN_RANGE = 1e-100  # squares of smaller differences could vanish
MAX_FILE_BYTES = 500_000_000
MAX_PIXELS = 60_000_000  # in a photograph
MAX_CLUSTERED_PIXELS = 320_000  # a larger photograph is not refused, but fitted on a sample
MAX_K = 256
MAX_RESTARTS = 1_000
MAX_ITERATIONS = 10_000
MAX_DEFAULT_MERGE_PAGES = 1_000  # pages, slides or files of a run with a step for each merge, unless `steps` is given
MIN_PICTURE_SIDE = 200
MAX_PICTURE_SIDE = 4_096
