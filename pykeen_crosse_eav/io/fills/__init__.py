"""Write fills into a table. ``changes`` says what each cell gets, and there is a writer for each format."""
