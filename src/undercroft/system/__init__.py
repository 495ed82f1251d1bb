"""Files, processes and progress bars: what every layer needs from the operating system."""
