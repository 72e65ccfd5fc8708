"""What it takes for an output to count as right."""
