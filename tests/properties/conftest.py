"""A few examples, the same on every run. `--hypothesis-profile=thorough` draws many new ones."""

import tempfile

from hypothesis import HealthCheck, Phase, configuration, settings
from hypothesis.internal.conjecture import providers

_CACHES = tempfile.TemporaryDirectory("-hypothesis")
configuration.set_hypothesis_home_dir(_CACHES.name)

# Each example is a long session on a new store, so a few go far. Shrinking one takes minutes.
settings.register_profile(
    "seeded",
    max_examples=1,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
    report_multiple_bugs=False,
)
settings.register_profile(
    "thorough",
    settings.get_profile("seeded"),
    max_examples=50,
    derandomize=False,
    print_blob=True,
    phases=[Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")

# Hypothesis mixes in the constants of each imported module, and has no setting against it.
providers._get_local_constants = providers.Constants
