"""The `kidney-tumor-seg` command. Subcommands import lazily, so that `--help` is fast."""
