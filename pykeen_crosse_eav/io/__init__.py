"""Files and databases to labelled facts, and answers back into the user's files. No model, no torch.

Reading goes through these steps:

1. ``formats`` reads any file or frame as a ``Sheet``: rows of text. ``workbooks`` knows the inside of an xlsx file.
2. ``triples`` finds the facts in a sheet. Or ``tables`` finds its header and its key, and ``cells`` turns its cells
   into facts. ``linked`` does that for several tables.
3. ``merging``, ``scales`` and ``texts`` decide which spellings are one label, what is a number, and what is text.

``rows`` reads a table again with the decisions of training, and ``writing`` gives it back with its ``fills``.
"""
