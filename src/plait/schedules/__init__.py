"""From a file in any format to its schedules, and from a schedule to its verdict."""
