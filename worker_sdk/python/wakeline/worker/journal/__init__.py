"""A handler's side of its job's journal and live output.

`methods` is what handlers call, and `calls` has each call's rules. `state` is one attempt's view of
the journal, `waits` decides when it suspends, and `output` sends what it emits.
"""
