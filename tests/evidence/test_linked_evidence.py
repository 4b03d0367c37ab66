"""What linked tables give to the sources of evidence, and to the held-out parts."""

import numpy as np
import pandas as pd
import pytest
from helpers import labelled
from linked_helpers import shop
from reading_helpers import declared, read

from pykeen_crosse_eav.evidence.descriptions import describe
from pykeen_crosse_eav.evidence.joins import joined_tokens
from pykeen_crosse_eav.graph.graph import Graph
from pykeen_crosse_eav.graph.schema import Schema


@pytest.fixture(scope="module")
def dataset():
    frames = shop()
    frames["album"]["artist_id"] = np.arange(30) % 4 + 1
    frames["artist"] = pd.DataFrame({"id": [1, 2, 3, 4], "land": ["Peru", "Peru", "Mali", "Mali"]})
    return read(table=frames, split=(0, 0))


def test_a_row_is_described_by_joined_rows_but_not_through_the_column_to_predict(dataset):
    graph = Graph(dataset.training, Schema.from_factory(dataset.training))
    matrix = describe(graph).matrix.toarray().astype(np.float64)

    def own(label):
        return matrix[dataset.entity_to_id[label]]

    def joined(label, relation):
        entities = np.array([dataset.entity_to_id[label]])
        return joined_tokens(graph, dataset.relation_to_id[relation], entities).toarray()[0]

    of_track = own("track/1") + (own("album/1") + own("artist/1")) / 2
    np.testing.assert_allclose(joined("track/1", "track.genre_id"), of_track, atol=1e-6)
    np.testing.assert_allclose(joined("track/1", "track.speed"), of_track + own("genre/1") / 2, atol=1e-6)
    tracks = np.mean([own(f"track/{key}") for key in range(1, 9)], axis=0)
    np.testing.assert_allclose(joined("album/1", "album.artist_id"), own("album/1") + tracks / 2, atol=1e-6)


def test_near_running_numbers_share_words(dataset):
    traits = declared(dataset).traits

    def words(key):
        return set(traits.words["word"][traits.words["head"] == f"track/{key}"])

    assert [len(words(17) & words(key)) for key in (18, 21, 30, 100)] == [4, 3, 2, 0]
    assert "track.id" not in declared(dataset).texts


def test_columns_with_gaps_are_held_out_and_the_others_mostly_stay():
    keys = np.arange(5000)
    items = pd.DataFrame({"id": keys, "box_id": keys % 50, "colour": np.where(keys % 9, keys % 2, None)})
    testing = read(table={"item": items, "box": pd.DataFrame({"id": range(50), "size": list("sl") * 25})}).testing
    counts = pd.Series([relation for _, relation, _ in labelled(testing)]).value_counts()
    assert 400 < counts["item.colour"] < 490
    assert 25 < counts["item.box_id"] < 75
