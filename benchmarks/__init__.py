"""Measures Wakeline and its peers on one PostgreSQL server. See docs/development/benchmarks.md.

To add a peer, write a module in `drivers/` that meets the protocols in `driver.py`. To add a row,
write a function in `measures/`, and give it a name and a target in `rows/`.
"""
