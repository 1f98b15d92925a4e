"""One function for each command. Wiring only: heavy packages are imported when a function runs."""
