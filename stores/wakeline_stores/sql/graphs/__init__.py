"""Jobs that wait for parents, and workflows."""
