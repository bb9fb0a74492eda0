"""Files of rows (JSON Lines, CSV, Parquet, plain text) into a store. `docs/import.md` is the manual."""

from retroscope.ingest.formats.errors import BadInput
from retroscope.ingest.formats.fields import ImportOptions
from retroscope.ingest.formats.importer import Imported, import_files

__all__ = ["BadInput", "ImportOptions", "Imported", "import_files"]
