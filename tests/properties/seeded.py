"""Examples that are the same on every run."""

import random

from hypothesis import example, given, settings

_BYTES = 64 * 1024


def given_seeded(count, **strategies):
    """As `given`, with `count` fixed examples for the profile that draws none of its own.

    `derandomize` would not do: what it draws depends on which modules happen to be imported.
    """

    def decorate(test):
        drawn, source = [], random.Random(test.__name__)

        @given(**strategies)
        def keep(**values):
            if all(values.values()):
                drawn.append(values)

        for _ in range(20 * count):
            if len(drawn) < count:
                keep.hypothesis.fuzz_one_input(source.randbytes(_BYTES))
        assert len(drawn) == count, "the examples are too large for Hypothesis to draw"
        for values in drawn:
            test = example(**values)(test)
        return settings(max_examples=50 * count)(given(**strategies)(test))

    return decorate
