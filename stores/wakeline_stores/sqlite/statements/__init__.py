"""What every job passes through. Each statement is a hop to another thread, so none is per job."""
