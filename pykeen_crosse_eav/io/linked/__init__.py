"""Several tables that refer to each other: those of a database, or files and worksheets.

``reading`` runs the steps. ``database`` or ``files`` reads the tables, ``naming`` applies the user's options,
``inference`` finds the keys and references that are not declared, and ``facts`` turns the rows into facts.
"""
