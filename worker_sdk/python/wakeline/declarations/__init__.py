"""What an app declares, as plain data, and the checks on it."""
