"""What outlasts a failed communicator: its survivors' agreements, and admission of newcomers."""
