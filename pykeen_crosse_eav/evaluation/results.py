"""The metrics of the EAV evaluator, and their names."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pykeen.evaluation import MetricResults
from pykeen.evaluation.rank_based_evaluator import RANKING_METRICS

from ..errors import InputError

_SUBSETS = {"overall": (), "link": ("head", "tail"), "relation": (), "attribute": ("single", "multi")}
#: PyKEEN's names, so that its stopper's default and its users' habits work.
_SYNONYMS = {
    "arithmetic_mean_rank": "mr",
    "mean_rank": "mr",
    "inverse_harmonic_mean_rank": "mrr",
    "mean_reciprocal_rank": "mrr",
    "hits_at_k": "hits@10",
}
_NAME = re.compile(
    r"(?:(?P<task>overall|link|relation|attribute)\.)?(?:(?P<subset>all|both|head|tail|single|multi)\.)?"
    r"(?:(?P<filtering>raw|filtered|realistic)\.)?(?:(?:hits@|hits_at_)(?P<k>\d+)|(?P<metric>\w+))"
)


class EAVMetricKey(NamedTuple):
    """The full name of a metric, such as ``link.head.filtered.hits@10``."""

    task: str
    subset: str
    filtering: str
    metric: str


def summarise(ranks: np.ndarray, answerable: np.ndarray, ks: Sequence[int]) -> dict[str, float]:
    """Return the metrics of some ranks. An answer that was no candidate is a miss, however few the candidates."""
    hits = {f"hits@{k}": float((answerable & (ranks <= k)).mean()) for k in ks}
    return {"mr": float(ranks.mean()), "mrr": float((answerable / ranks).mean()), **hits, "count": float(len(ranks))}


def metrics_by_name(results: MetricResults[Any]) -> dict[str, float]:
    """Return any evaluator's metrics under their full names."""
    return {results.key_to_string(key): float(value) for key, value in results.data.items()}


class EAVMetricResults(MetricResults[EAVMetricKey]):
    """Metrics named ``[task.][subset.][raw.]metric``. ``overall`` is the mean of the link and attribute figures.

    >>> results = predictor.result.metric_results
    >>> results.get_metric("link.tail.raw.mrr") <= results.get_metric("link.tail.mrr")
    True
    """

    metrics = RANKING_METRICS
    #: One row for each ranking: the fact's ids, its ``task``, ``subset`` and ``attribute``, and its two ranks.
    ranks: pd.DataFrame
    ks: Sequence[int]

    @classmethod
    def from_ranks(cls, ranks: pd.DataFrame, ks: Sequence[int]) -> EAVMetricResults:
        """Summarise rankings.

        :param ranks: a table like :attr:`ranks`.
        :param ks: the cut-offs of Hits@k.
        """
        data: dict[Any, float] = {}
        for task, of_task in ranks.groupby("task", sort=False):
            subsets = [("all", of_task), *(of_task.groupby("subset") if _SUBSETS[str(task)] else ())]
            for subset, rows in subsets:
                for filtering in ("filtered", "raw"):
                    figures = summarise(rows[filtering].to_numpy(), rows["answerable"].to_numpy(), ks)
                    data |= {EAVMetricKey(str(task), str(subset), filtering, m): v for m, v in figures.items()}
        for key in [key for key in data if key.task != "relation" and key.subset == "all" and key.metric != "count"]:
            both = [data[twin] for task in ("link", "attribute") if (twin := key._replace(task=task)) in data]
            data[key._replace(task="overall")] = sum(both) / len(both)
        results = cls(data)
        results.ranks = ranks
        results.ks = ks
        return results

    @classmethod
    def key_from_string(cls, s: str | None) -> EAVMetricKey:
        match = _NAME.fullmatch((s or "mrr").lower())
        if match:
            subset = "all" if match["subset"] in (None, "both") else match["subset"]
            task = match["task"] or next((task for task, subsets in _SUBSETS.items() if subset in subsets), "overall")
            metric = f"hits@{int(match['k'])}" if match["k"] else _SYNONYMS.get(match["metric"], match["metric"])
            if subset in ("all", *_SUBSETS[task]) and (metric in ("mr", "mrr", "count") or "@" in metric):
                return EAVMetricKey(task, subset, "raw" if match["filtering"] == "raw" else "filtered", metric)
        raise InputError(
            f"Unknown metric {s!r}. Names look like link.hits@10, link.head.mr, link.raw.mrr, relation.hits@1, "
            "attribute.multi.hits@1 or overall.mrr."
        )

    def _for_trackers(self) -> MetricResults[EAVMetricKey]:
        """Return a copy that spells ``hits@10`` as PyKEEN does, ``hits_at_10``. MLflow allows no ``@`` in a name."""
        spelled = copy.copy(self)
        spelled.data = {key._replace(metric=key.metric.replace("@", "_at_")): own for key, own in self.data.items()}
        return spelled

    def to_dict(self) -> Mapping[str, Any]:
        return MetricResults.to_dict(self._for_trackers())

    def to_flat_dict(self) -> Mapping[str, Any]:
        return MetricResults.to_flat_dict(self._for_trackers())

    def get_metric(self, name: str | EAVMetricKey) -> float:
        key = self.string_or_key_to_key(name)
        if key not in self.data:
            tasks, metrics = ({known[part] for known in self.data} for part in (0, 3))
            raise InputError(
                f"{'.'.join(key)} was not measured. The evaluated facts and the evaluator's settings gave the tasks "
                f"{sorted(tasks)} and the metrics {sorted(metrics)}."
            )
        return self.data[key]

    def by_attribute(self, filtered: bool = True) -> pd.DataFrame:
        """Return the metrics of each attribute, the most tested first.

        :param filtered: False for the raw ranks, among which the other true values count.
        """
        column = "filtered" if filtered else "raw"
        table: Mapping[Any, dict[str, Any]] = {
            name: summarise(rows[column].to_numpy(), rows["answerable"].to_numpy(), self.ks)
            | {"count": len(rows), "multi_valued": rows["subset"].iloc[0] == "multi"}
            for name, rows in self.ranks[self.ranks["task"] == "attribute"].groupby("attribute")
        }
        frame = pd.DataFrame.from_dict(dict(table), orient="index").rename_axis("attribute")
        return frame.sort_values("count", ascending=False, kind="stable") if table else frame
