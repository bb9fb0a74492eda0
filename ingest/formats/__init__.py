"""Files of rows (JSON Lines, CSV, Parquet, plain text) into a store. `docs/import.md` is the manual."""
