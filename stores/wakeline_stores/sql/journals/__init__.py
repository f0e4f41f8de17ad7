"""Journals, signals and suspension.

A job's lease guards its journal and its signals or, while it has none, its queue's lock does. So a
suspension, which holds both, cannot miss a wake-up.
"""
