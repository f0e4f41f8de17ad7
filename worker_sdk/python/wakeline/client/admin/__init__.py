"""What operators read and mend."""
