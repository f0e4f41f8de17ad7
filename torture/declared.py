"""What the app declares, and the invariants hold the brokers to."""

LEASE = 2.0
LONGEST_ATTEMPT = 3.0
CONCURRENCY = 3
RATE = 20
BURST = 4
PER_KEY = 2
EVERY = 0.5
SOLITARY = "solitary"
"""The schedule whose jobs may not overlap."""
POISON = "poison"
"""The job that kills its worker, and the fault that sends some."""
POISONED = 86
"""That worker's exit status."""

DURABLE = "durable"
INTERRUPTED = "interrupted"
"""The same handler, for jobs that are cancelled and perhaps requeued."""
SUBJOBS = {"parts": 3, "signaller": 1}
"""How many each of its entries makes."""
RACED, AWAITED = "raced", "awaited"
"""Its signals: the first has a timeout."""
NO_VALUE = "-"
ITEMS = 5
"""How many it emits."""
