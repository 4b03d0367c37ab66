"""Several tables that refer to each other: those of a database, or files and worksheets."""
