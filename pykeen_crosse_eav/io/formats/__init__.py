"""Read a file of any format as a sheet. ``reading`` chooses among the others."""
