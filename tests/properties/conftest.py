"""A few examples, the same on every run. `--hypothesis-profile=thorough` draws many new ones."""

import tempfile

from hypothesis import HealthCheck, Phase, configuration, settings

_CACHES = tempfile.TemporaryDirectory("-hypothesis")
configuration.set_hypothesis_home_dir(_CACHES.name)

# Each example is a long session on a new store, so a few go far. Shrinking one takes minutes.
settings.register_profile(
    "seeded",
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit],
    report_multiple_bugs=False,
)
settings.register_profile(
    "thorough",
    settings.get_profile("seeded"),
    derandomize=False,
    print_blob=True,
    phases=[Phase.generate, Phase.shrink],
)
settings.load_profile("seeded")
