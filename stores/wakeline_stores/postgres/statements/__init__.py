"""What every job passes through: one call of a function for each batch, sent as parallel arrays.

The functions' SQL is in `../schema/0002/`, in the files of the same names.
"""

from functools import cache


@cache
def parameters(count: int) -> str:
    return ", ".join(f"${n}" for n in range(1, count + 1))
