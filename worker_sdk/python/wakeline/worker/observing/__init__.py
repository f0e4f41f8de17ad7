"""Delivers transitions to an app's observers."""
