"""Settings: how one is declared and checked, those that every run has, and config files."""
