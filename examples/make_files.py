"""Write links.csv and people.csv, the synthetic files of the manual, into the current folder."""

import pandas as pd

import pykeen_crosse_eav as eav

COLUMNS = ["mother_tongue", "language", "profession", "hobby", "eye_colour"]

# The validation and test facts of People become the gaps.
people = eav.People(300).training
facts = pd.DataFrame(people.label_triples(people.mapped_triples), columns=["head", "relation", "tail"])
is_cell = facts["relation"].isin(COLUMNS)
facts[~is_cell].to_csv("links.csv", index=False, mode="x")
table = facts[is_cell].groupby(["head", "relation"])["tail"].agg("; ".join).unstack()
table[COLUMNS].rename_axis("name").to_csv("people.csv", mode="x")
