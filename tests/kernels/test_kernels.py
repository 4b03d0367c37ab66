"""Every kernel against a plain float64 formula, on shapes that do not fill a vector or a tile."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import logsigmoid

from pykeen_crosse_eav.kernels.comparison import Comparison
from pykeen_crosse_eav.kernels.draws import UnknownSampler, cover_unknown
from pykeen_crosse_eav.kernels.dropout import dropout
from pykeen_crosse_eav.kernels.gradients import gradients_in_place, touched_rows
from pykeen_crosse_eav.kernels.grouped import Matrices, project
from pykeen_crosse_eav.kernels.known import Known
from pykeen_crosse_eav.kernels.pairwise import compare_lists, compare_pairwise
from pykeen_crosse_eav.kernels.ragged import compare_ragged, gather_rows, weighted_sums
from pykeen_crosse_eav.kernels.ranks import count_ranks
from pykeen_crosse_eav.kernels.segments import SameLists, Segments, offsets_of
from pykeen_crosse_eav.kernels.softmax import SharedNegatives, ragged_logsumexp, shared_logsumexp
from pykeen_crosse_eav.kernels.translations import compare_translations
from pykeen_crosse_eav.models.penalties import ball_excess, ball_excess_of_rows, n3_penalty
from pykeen_crosse_eav.training.objectives import logistic_loss

pytestmark = pytest.mark.usefixtures("two_threads")

FORMULAS = {
    "dot": lambda q, c: 0.5 + 1.5 * (q * c).sum(-1),
    "l1": lambda q, c: 0.5 - 1.5 * (q - c).abs().sum(-1),
    "l2": lambda q, c: 0.5 - 1.5 * (q - c).norm(dim=-1),
    "squared_l2": lambda q, c: 0.5 - 1.5 * (q - c).square().sum(-1),
}
measures = pytest.mark.parametrize("measure", FORMULAS)
dims = pytest.mark.parametrize("dim", [1, 7, 64, 100, 131])


def assert_matches(fast, plain, *inputs, tolerance=2e-5):
    """Compare values and gradients of the kernel (float32) and of its torch twin (float64) with the formula."""
    weights = None
    outcomes = []
    for function, dtype in ((plain, torch.float64), (fast, torch.float32), (fast, torch.float64)):
        leaves = [tensor.to(dtype).clone().requires_grad_() for tensor in inputs]
        result = function(*leaves)
        weights = torch.randn(result.shape) if weights is None else weights
        outcomes.append([result, *torch.autograd.grad((result * weights).sum(), leaves)])
    for outcome in outcomes[1:]:
        for actual, expected in zip(outcome, outcomes[0], strict=True):
            scale = max(1.0, float(expected.detach().abs().max()))
            torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance * scale)


def random_lists(rows, size):
    lengths = torch.randint(0, 9, (rows,))
    lengths[0] = lengths[-1] = 0
    return Segments(torch.randint(size, (int(lengths.sum()),)), offsets_of(lengths))


def known_from(sets):
    offsets = offsets_of(torch.tensor([len(answers) for answers in sets]))
    answers = torch.tensor([answer for answers in sets for answer in sorted(answers)], dtype=torch.long)
    return Known(answers, offsets[:-1], offsets[1:])


@measures
@dims
def test_pairwise(measure, dim):
    comparison, queries, candidates = Comparison(measure, 1.5, 0.5), torch.randn(7, dim), torch.randn(701, dim)
    plain = lambda q, c: FORMULAS[measure](q[:, None], c[None])  # noqa: E731
    expected = plain(queries.double(), candidates.double())
    torch.testing.assert_close(
        compare_pairwise(comparison, queries, candidates).double(), expected, rtol=2e-6, atol=2e-5
    )
    if dim > 1:  # On a line, some points nearly coincide, and the root magnifies the error of a matrix product.
        assert_matches(lambda q, c: compare_pairwise(comparison, q, c), plain, queries, candidates)


@dims
def test_translations(dim):
    triples = torch.stack([torch.randint(40, (33,)), torch.randint(19, (33,)), torch.randint(40, (33,))], dim=1)
    heads, relations, tails = torch.randint(40, (33, 2)), torch.randint(19, (33, 3)), torch.randint(40, (33, 4))

    def plain(entities, links):
        h, r, t = entities[triples[:, :1]], links[triples[:, 1:2]], entities[triples[:, 2:]]
        variants = [(h + r, t), (entities[heads] + r, t), (h + links[relations], t), (h + r, entities[tails])]
        return torch.cat([*(FORMULAS["l1"](*pair) for pair in variants), *(x.square().sum(-1) for x in (h, r, t))], 1)

    def fast(entities, links):
        tables = entities.float(), links.float()
        return torch.cat(
            compare_translations(Comparison("l1", 1.5, 0.5), *tables, triples, [heads, relations, tails]), 1
        )

    assert_matches(fast, plain, torch.randn(40, dim), torch.randn(19, dim))


@pytest.mark.parametrize("width", [1, 2, 11, 51])
def test_logistic_loss(width):
    scores, weights = torch.randn(40, width) * torch.logspace(-2, 2, 40)[:, None], torch.rand(40)
    scores[3, 1:] = -torch.inf
    assert_matches(
        lambda s: logistic_loss(s, weights),
        lambda s: -(weights * logsigmoid(s[:, 0])).sum() - logsigmoid(-s[:, 1:]).sum(),
        scores,
        tolerance=2e-6,
    )
    scores[5, -1] = torch.nan
    assert logistic_loss(scores).isnan()


def test_ball_excess_of_rows():
    ids = torch.randint(30, (21, 2))
    plain = lambda table: (table[ids].square().sum(-1) - 1).relu().sum()  # noqa: E731
    assert_matches(lambda table: ball_excess_of_rows(table, ids), plain, torch.randn(30, 70) / 70**0.5)


@measures
def test_pairwise_scores_do_not_depend_on_their_place(measure):
    queries, candidates = torch.randn(9, 100), torch.randn(1, 100).repeat(1003, 1)
    together = compare_pairwise(Comparison(measure), queries, candidates)
    alone = compare_pairwise(Comparison(measure), queries[5:6], candidates[:1])
    assert (together[5] == alone).all()


@measures
@dims
def test_ragged(measure, dim):
    lists = random_lists(400, 37)
    assert_matches(
        lambda q, t: compare_ragged(Comparison(measure, 1.5, 0.5), q, t, lists),
        lambda q, t: FORMULAS[measure](q[lists.rows()], t[lists.items]),
        torch.randn(400, dim),
        torch.randn(37, dim),
    )


@measures
@pytest.mark.parametrize("dim", [3, 100])
def test_ragged_on_hyperplanes(measure, dim):
    lists = random_lists(23, 11)

    def plain(queries, table, normals):
        values, normals = table[lists.items], normals[lists.rows()]
        return FORMULAS[measure](queries[lists.rows()], values - (values * normals).sum(-1, keepdim=True) * normals)

    assert_matches(
        lambda q, t, w: compare_ragged(Comparison(measure, 1.5, 0.5), q, t, lists, w),
        plain,
        torch.randn(23, dim),
        torch.randn(11, dim),
        torch.nn.functional.normalize(torch.randn(23, dim)),
    )
    lists, normals = SameLists.of(torch.randint(11, (7,)), 23), torch.nn.functional.normalize(torch.randn(23, dim))
    assert_matches(
        lambda q, t: compare_lists(Comparison(measure, 1.5, 0.5), q, t, lists, normals.to(q)),
        lambda q, t: plain(q, t, normals.to(q)),
        torch.randn(23, dim),
        torch.randn(11, dim),
    )


@pytest.mark.parametrize("bad", [-1, 5])
def test_ids_outside_a_table_are_refused(bad):
    ids, table = torch.tensor([[bad]]), torch.randn(5, 4)
    with pytest.raises(IndexError):
        compare_ragged(Comparison("l1"), torch.randn(1, 4), table, Segments.from_matrix(ids))
    with pytest.raises(IndexError):
        project(torch.randn(1, 2), Matrices(table, ids[0]))


@dims
def test_weighted_sums_and_gathering(dim):
    lists, ids = random_lists(30, 9), torch.randint(9, (5, 3))
    weights = torch.rand(len(lists.items))
    assert_matches(
        lambda t: weighted_sums(t, lists, weights),
        lambda t: t.new_zeros(30, dim).index_add(0, lists.rows(), t[lists.items] * weights[:, None]),
        torch.randn(9, dim),
    )
    assert_matches(lambda t: gather_rows(t, ids), lambda t: t[ids], torch.randn(9, dim))


@pytest.mark.parametrize(("n", "m"), [(1, 1), (5, 70), (100, 100), (67, 3)])
def test_grouped_product(n, m):
    ids = torch.cat([torch.randint(7, (40, 1)), torch.full((30, 1), 2)])
    assert_matches(
        lambda x, table: project(x, Matrices(table, ids)),
        lambda x, table: torch.einsum("bkn,bnm->bkm", x, table.view(9, n, m)[ids[:, 0]]),
        torch.randn(70, 3, n),
        torch.randn(9, n * m),
    )


@measures
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 2e-5), (True, 2e-2)])
def test_shared_logsumexp(measure, bfloat16, tolerance):
    columns, corrections = torch.randperm(900)[:37], torch.rand(37)
    sets = [set(torch.randint(900, (100,)).tolist()) for _ in range(8)] + [set(), set(range(900))]
    negatives = SharedNegatives(columns, corrections, known_from(sets))
    masked = torch.tensor([[int(column) in answers for column in columns] for answers in sets])

    def plain(queries, candidates, bases):
        scores = (FORMULAS[measure](queries[:, None], candidates[None]) + corrections).masked_fill(masked, -torch.inf)
        return (bases.exp() + scores.exp().sum(1)).log()

    assert_matches(
        lambda q, c, b: shared_logsumexp(Comparison(measure, 1.5, 0.5), q, c, b, negatives, bfloat16),
        plain,
        torch.randn(10, 21) / 4,
        torch.randn(37, 21) / 4,
        torch.randn(10) - 3,
        tolerance=tolerance,
    )


def test_ragged_logsumexp():
    lists = random_lists(12, 5)
    assert_matches(
        lambda scores, bases: ragged_logsumexp(scores, lists, bases),
        lambda scores, bases: bases.exp().index_add(0, lists.rows(), scores.exp()).log(),
        torch.randn(len(lists.items)) * 50,
        torch.randn(12) * 50,
    )


@dims
def test_penalties(dim):
    vectors = torch.randn(20, 3, dim) / dim**0.5
    assert_matches(ball_excess, lambda x: (x.norm(dim=-1) ** 2 - 1).clamp_min(0).sum(), vectors)
    assert_matches(n3_penalty, lambda x: (x.abs() ** 3).sum(), vectors)


def test_dropout_keeps_the_mean_and_reuses_its_mask():
    inputs = torch.ones(500, 201, requires_grad=True)
    out = dropout(inputs, 0.3, training=True)
    out.sum().backward()
    assert float((out == 0).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(out.detach().mean()) == pytest.approx(1, abs=0.01)
    assert torch.equal(inputs.grad, out)
    masks = torch.stack([out, out.roll(1), out.roll(1, dims=0), dropout(inputs, 0.3, training=True)]).flatten(1)
    assert (masks.corrcoef() - torch.eye(4)).abs().max() < 0.015
    assert torch.equal(dropout(inputs, 0.3, training=False), inputs)


@measures
def test_nan_survives(measure):
    queries, table = torch.randn(2, 20), torch.randn(3, 20)
    table[1, 17] = torch.nan
    comparison, expected = Comparison(measure), torch.tensor([[False, True, False]] * 2)
    assert torch.equal(compare_pairwise(comparison, queries, table).isnan(), expected)
    lists = Segments.from_matrix(torch.arange(3).repeat(2, 1))
    assert torch.equal(compare_ragged(comparison, queries, table, lists).isnan().view(2, 3), expected)
    negatives = SharedNegatives(torch.arange(3), torch.zeros(3), known_from([set(), set()]))
    assert shared_logsumexp(comparison, queries, table, torch.zeros(2), negatives).isnan().all()


@given(st.lists(st.sets(st.integers(0, 11)), min_size=1, max_size=6))
def test_draws_cover_exactly_the_unknown(sets):
    known = known_from(sets)
    rows = known.places()
    sampler = UnknownSampler.make(
        Segments(torch.zeros_like(rows.items), rows.offsets),
        known.answers,
        Segments.from_matrix(torch.arange(12)[None]),
    )
    drawn, possible = sampler.draw(torch.arange(len(sets)), torch.zeros(len(sets), dtype=torch.long), 4000)
    every, stands_for = cover_unknown(known, 12, 12)
    some, weights = cover_unknown(known, 12, 3)
    for row, answers in enumerate(sets):
        unknown = set(range(12)) - answers
        assert bool(possible[row]) == bool(unknown)
        if unknown:
            shares = [(answer in unknown) / len(unknown) for answer in range(12)]
            assert set(drawn[row].tolist()) == unknown
            assert (drawn[row].bincount(minlength=12) / 4000).tolist() == pytest.approx(shares, abs=0.035)
        assert every.select(torch.tensor([row])).items.tolist() == sorted(unknown)
        sample = some.select(torch.tensor([row])).items.tolist()
        assert set(sample) <= unknown
        assert len(sample) * float(weights[row]) == pytest.approx(len(unknown))
    assert (stands_for == 1).all()


@given(st.lists(st.sampled_from([-torch.inf, -1.0, 0.0, 2.0, torch.inf, torch.nan]), min_size=1, max_size=70))
def test_rank_counts(scores):
    expected = [sum(s > 0 for s in scores), scores.count(0), sum(s > -torch.inf for s in scores)]
    for dtype in (torch.float32, torch.float64):
        counts = count_ranks(torch.tensor([scores], dtype=dtype), torch.zeros(1, dtype=dtype))
        assert [int(count) for count in counts] == [*expected, sum(s != s for s in scores)]


def test_gradients_in_place_equal_autograd_and_flag_their_rows():
    table = torch.nn.Parameter(torch.randn(50, 9))
    lists = Segments.from_matrix(torch.tensor([[3, 4], [4, 40]]))

    def loss():
        return compare_ragged(Comparison("l1"), gather_rows(table, torch.tensor([7, 3])), table, lists).sum()

    (expected,) = torch.autograd.grad(loss(), table)
    with gradients_in_place([table]):
        loss().backward()
        torch.testing.assert_close(table.grad, expected)
        assert touched_rows(table).flags.nonzero().view(-1).tolist() == [3, 4, 7, 40]
        (loss() + table.sum()).backward()
        torch.testing.assert_close(table.grad, 2 * expected + 1)
        assert touched_rows(table).flags.all()
    assert touched_rows(table) is None


def distances(seed):
    points = torch.randn(40, 30, generator=torch.Generator().manual_seed(seed))
    return compare_pairwise(Comparison("l1"), points, points).tolist()


def test_kernels_survive_threads_and_forks():
    expected = [distances(seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(distances, range(16))) == expected
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as processes:
            assert processes.apply_async(distances, [3]).get(timeout=120) == expected[3]
