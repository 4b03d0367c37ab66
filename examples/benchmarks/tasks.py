"""The table tasks: the defaults beside the models that a user would train, given the same text, lists and links."""

import contextlib
import dataclasses
import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from common import QUIET, Row, Rows, apart, data_file, main, peak_gigabytes
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

import pykeen_crosse_eav as eav

#: The peers learn a column's so many commonest values. They hardly ever answer with a rarer one, and would be slow.
_MAX_CLASSES = 40
#: Boosting takes no sparse matrix, so it gets so many of the commonest tokens, and as many components of all.
_DENSE = 100
#: Without links, values spread between each row and so many of the rows most like it.
_NEAREST = 10
_SPREADING_STEPS = 20
_KEPT = 0.8


@dataclasses.dataclass
class Task:
    """A table with gaps, as the plugin and as the peers read it."""

    #: The arguments of ``read_dataset``.
    files: dict[str, Any]
    #: The peers' table, as text. Its index and its columns have the labels that the plugin gives them.
    table: pd.DataFrame
    #: The hidden cells, in the columns key, column and cell.
    truth: pd.DataFrame
    #: The columns of free text, of lists with commas, and of numbers. The others hold one value each.
    texts: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    #: Two columns of keys.
    links: pd.DataFrame | None = None

    def values(self, column: str, cell: str) -> list[str]:
        """Return the values in a cell."""
        return [value for part in (cell.split(",") if column in self.lists else [cell]) if (value := part.strip())]


def _csv(name: str) -> pd.DataFrame:
    return pd.read_csv(data_file(f"tasks/{name}.csv"), dtype=str, keep_default_na=False)


def _netflix() -> Task:
    table = _csv("netflix/table").set_index("show_id")
    added = pd.to_datetime(table["date_added"].str.strip(), format="mixed", errors="coerce")
    table["date_added"] = (added - added.min()).dt.days.astype("string").fillna("")
    truth = _csv("netflix/truth").query("column != 'type'")
    kinds = {"texts": ("title", "description"), "lists": ("director", "casts", "country", "listed_in")}
    files = {"table": data_file("tasks/netflix/table.csv")}
    return Task(files, table, truth, **kinds, numbers=("date_added", "release_year"))


def _facebook() -> Task:
    files = {"triples": data_file("tasks/facebook/links.csv"), "table": data_file("tasks/facebook/table.csv")}
    table = _csv("facebook/table").set_index("id")
    return Task(files, table, _csv("facebook/truth"), texts=("page_name",), links=_csv("facebook/links"))


def _chinook() -> Task:
    """The peers get the tracks joined with their albums, artists and playlists."""
    file = data_file("tasks/chinook/chinook.sqlite")
    query = """
        SELECT 'Track/' || TrackId AS key, Track.Name, AlbumId, MediaTypeId, Composer, Milliseconds, Bytes, UnitPrice,
            Title, ArtistId, Artist.Name AS Artist, 'Genre/' || GenreId AS "Track.GenreId",
            (SELECT group_concat('list' || PlaylistId) FROM PlaylistTrack WHERE TrackId = Track.TrackId) AS Playlists
        FROM Track JOIN Album USING (AlbumId) JOIN Artist USING (ArtistId)
    """
    with contextlib.closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        table = pd.read_sql(query, connection, index_col="key").fillna("").astype(str)
    truth = _csv("chinook/truth")
    truth = truth.assign(key="Track/" + truth["key"], column="Track.GenreId", cell="Genre/" + truth["cell"])
    kinds = {"texts": ("Name", "Composer", "Title", "Artist"), "lists": ("Playlists",)}
    return Task({"database": file}, table, truth, **kinds, numbers=("Milliseconds", "Bytes"))


def _adjacency(task: Task) -> scipy.sparse.csr_array:
    ends = [task.table.index.get_indexer(task.links[column]) for column in task.links]
    links = scipy.sparse.csr_array((np.ones(len(task.links)), ends), shape=(len(task.table),) * 2)
    return (links + links.T).sign()


def _column_features(task: Task, column: str) -> Any:
    cells = task.table[column]
    if column in task.numbers:
        return scipy.sparse.csr_array(pd.to_numeric(cells, errors="coerce").rank(pct=True).fillna(0).to_frame())
    if column in task.texts:
        return TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(cells)
    items = CountVectorizer(analyzer=lambda cell: task.values(column, cell), binary=True).fit_transform(cells)
    if column not in task.lists:
        return items
    return scipy.sparse.hstack([normalize(items), TfidfVectorizer(min_df=2).fit_transform(cells)])


def _features(task: Task, target: str, known: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Describe each row by its other cells, and by its neighbours, their cells and their known values."""
    own = scipy.sparse.hstack([_column_features(task, column) for column in task.table if column != target])
    if task.links is None:
        return scipy.sparse.csr_array(own, dtype=float)
    links = _adjacency(task)
    links.setdiag(0)
    around = [normalize(links), normalize(links @ own), normalize(links @ known, "l1")]
    return scipy.sparse.csr_array(scipy.sparse.hstack([own, *around]))


def _classified(model: Any, features: Any, known: scipy.sparse.csr_array) -> np.ndarray:
    rows, values = known.nonzero()
    return model.fit(features[rows], values).predict(features)


def logistic_regression(task: Task, target: str, known: scipy.sparse.csr_array) -> np.ndarray:
    """Return each row's likeliest value, as a column of ``known``, which is rows × values."""
    return _classified(LogisticRegression(C=3, max_iter=200), _features(task, target, known), known)


def gradient_boosting(task: Task, target: str, known: scipy.sparse.csr_array) -> np.ndarray:
    """Do as :func:`logistic_regression`."""
    features = _features(task, target, known)
    common = np.argsort(-np.bincount(features.indices))[:_DENSE]
    dense = np.hstack([features[:, common].toarray(), TruncatedSVD(_DENSE, random_state=0).fit_transform(features)])
    model = HistGradientBoostingClassifier(l2_regularization=3, max_features=0.3, early_stopping=True, random_state=0)
    return _classified(model, dense, known)


def label_propagation(task: Task, target: str, known: scipy.sparse.csr_array) -> np.ndarray:
    """Do as :func:`logistic_regression`, by the spreading of Zhou et al."""
    if task.links is None:
        nearest = scipy.sparse.csr_array(kneighbors_graph(_features(task, target, known), _NEAREST, metric="cosine"))
        links = (nearest + nearest.T).sign()
    else:
        links = _adjacency(task)
    scales = np.maximum(links.sum(axis=1), 1)[:, None] ** -0.5
    seeds = spread = known.toarray()
    for _ in range(_SPREADING_STEPS):
        spread = seeds + _KEPT * scales * (links @ (scales * spread))
    return spread.argmax(axis=1)


def _accuracy(task: Task, hidden: pd.DataFrame, answers: Any) -> float:
    """Return the percentage of best values that their cell holds."""
    cells = map(task.values, hidden["column"], hidden["cell"], strict=True)
    return 100 * np.mean([answer in cell for answer, cell in zip(answers, cells, strict=True)])


def _of_peer(load: Callable[[], Task], peer: Callable[..., np.ndarray]) -> list[Row]:
    task = load()
    start = time.perf_counter()
    rows = []
    for target, hidden in task.truth.groupby("column"):
        counter = CountVectorizer(analyzer=list, binary=True, min_df=2, max_features=_MAX_CLASSES)
        known = scipy.sparse.csr_array(counter.fit_transform(task.values(target, cell) for cell in task.table[target]))
        answers = counter.get_feature_names_out()[peer(task, target, known)]
        right = _accuracy(task, hidden, answers[task.table.index.get_indexer(hidden["key"])])
        rows.append({"column": target, "method": peer.__name__.replace("_", " "), "right": right})
    return [row | {"seconds": time.perf_counter() - start, "GB": peak_gigabytes()} for row in rows]


def _of_defaults(load: Callable[[], Task]) -> list[Row]:
    task = load()
    dataset = eav.read_dataset(**task.files, quiet=True)
    start = time.perf_counter()
    processor_start = time.process_time()
    predictor = eav.fit(dataset, **QUIET).refit()
    cost = {"seconds": time.perf_counter() - start, "CPU seconds": time.process_time() - processor_start}
    rows = []
    for target, hidden in task.truth.groupby("column"):
        best = predictor.predict(hidden["key"].tolist(), target, k=1)
        figures = {"right": _accuracy(task, hidden, best["tail"]), "said": 100 * float(best["probability"].mean())}
        rows.append({"column": target, "method": "fit and refit"} | figures | cost)
    return [row | {"GB": peak_gigabytes()} for row in rows]


def _compared(load: Callable[[], Task]) -> Iterator[Row]:
    """Run each method in a process of its own. Its seconds are those for all columns."""
    yield from apart(_of_defaults, load)
    for peer in (logistic_regression, gradient_boosting, label_propagation):
        yield from apart(_of_peer, load, peer)


def netflix() -> Rows:
    """8,807 titles with a description, a cast and lists. A tenth of the cells of some columns is hidden."""
    return _compared(_netflix)


def facebook() -> Rows:
    """22,470 named pages and their links. Four page types in five are hidden."""
    return _compared(_facebook)


def chinook() -> Rows:
    """A music shop's eleven tables in SQLite. The genre of a fifth of the tracks is hidden."""
    return _compared(_chinook)


if __name__ == "__main__":
    main(netflix, facebook, chinook)
