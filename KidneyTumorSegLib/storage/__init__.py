"""One result directory: loading, saving, conflict rules and format migration."""
