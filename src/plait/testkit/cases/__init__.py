"""Case files, designs that expand into them, and the data that a case describes."""
