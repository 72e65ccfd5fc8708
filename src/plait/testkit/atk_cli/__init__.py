"""`plait atk`: the command line, folders and reports of ATK, on the test kit."""
