"""Readers that lower other tools' schedules to plans. None of them proves anything."""
