"""Runs attempts: `dispatch` starts and stops them, `runner` runs them, `outcomes` ends them."""
