"""The inside of an xlsx file.

A worksheet is read and rewritten as a stream of rows. openpyxl's streaming reader takes several times as long and
tells of neither merged cells nor formulas. Its other reader takes gigabytes, and its writer drops what it does not
know.
"""
