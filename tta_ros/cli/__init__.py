"""The `tta-ros` command. Heavy imports wait inside the commands, so that `--help` answers at once."""
