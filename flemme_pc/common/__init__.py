"""What several packages use: checks of options, names in a configuration, and optional imports."""
