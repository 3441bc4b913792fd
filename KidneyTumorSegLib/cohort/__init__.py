"""An output directory of many results: locks, names, summary tables and the index page."""
