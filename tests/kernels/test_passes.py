import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pykeen_crosse_eav.graph.origins import NEW, places_among
from pykeen_crosse_eav.graph.paths import PathIndex
from pykeen_crosse_eav.kernels.passes import filled, log_scaled_, top
from pykeen_crosse_eav.kernels.tokens import Asked
from pykeen_crosse_eav.kernels.walks import walk_chances

seeds = st.integers(0, 1000).map(torch.Generator().manual_seed)


@given(seeds, st.sampled_from([0, 0.01, 0.5, 1]))
def test_amounts_go_on_a_log_scale_however_few_are_set(generator, share):
    amounts = torch.rand(3, 500, generator=generator) * (torch.rand(3, 500, generator=generator) < share)
    expected = np.log1p(amounts.double().numpy() / 0.03)
    np.testing.assert_allclose(log_scaled_(amounts, 0.03), expected, rtol=1e-6)


@given(seeds, st.integers(1, 4), st.sampled_from([4, 4096, 4100, 9000]), st.sampled_from([0, 0.5, 0.9998]))
def test_the_top_of_the_unbarred_scores_is_that_of_a_sort(generator, count, width, barred_share):
    scores = torch.randn(3, width, generator=generator)
    scores[0, -1] = 9
    before = scores.clone()
    barred = torch.rand(3, width, generator=generator) < barred_share
    expected = scores.masked_fill(barred, -torch.inf)
    best, places = top(filled(scores, barred, -torch.inf), count)
    assert torch.equal(best, expected.sort(dim=1, descending=True).values[:, :count])
    assert torch.equal(best, expected.gather(1, places))
    assert all(len(set(row)) == count for row in places.tolist())
    assert torch.equal(scores, before)


@pytest.mark.parametrize("size", [20, 20_000])
def test_a_walk_is_the_same_among_few_and_among_many_nodes(size):
    triples = torch.tensor([[0, 0, 2], [2, 0, 3], [2, 0, 4], [4, 0, 6]])
    asked = Asked(torch.tensor([0]), torch.tensor([0]), torch.tensor([-1]))
    chances = walk_chances(PathIndex(triples, size, 1).neighbours, asked, torch.arange(0, size, 2), 3, 100)[:, 0]
    torch.testing.assert_close(chances[:, :4], torch.tensor([[1 / 3, 0, 1 / 3, 0], [0, 5 / 6, 0, 1 / 6]]))
    assert not chances[:, 4:].any()


@given(st.sets(st.integers(0, 9)), st.lists(st.integers(-1, 10)))
def test_places_among_sorted_ids(former, ids):
    former = sorted(former)
    places = places_among(torch.tensor(former, dtype=torch.long), torch.tensor(ids, dtype=torch.long))
    assert places.tolist() == [former.index(own) if own in former else NEW for own in ids]
