"""The report of a trained predictor."""

import torch

from ..errors import InputError
from ..evaluation.results import EAVMetricResults
from ..pages import fill_template
from ..predictor import Predictor
from ..trust import trust_by_column
from . import plots
from .columns import summarise_columns, verdict
from .measures import attribute_table, headlines, measured_part, reliability

#: So many test facts draw a smooth calibration curve, in a few seconds.
_MAX_CALIBRATION_FACTS = 4000


class Report:
    """What a predictor does on its held-out facts, as tables and as a page.

    :param predictor: one that ``fit`` has returned, or its ``refit``. A loaded one no longer has its held-out ranks.
    :ivar headlines: a DataFrame of the main filtered metrics, with the columns ``metric`` and ``value``.
    :ivar attributes: a DataFrame with each attribute's accuracy, beside that of its most frequent value.
    :raises InputError: if the predictor was not just measured by the EAV evaluator.

    >>> report = eav.Report(predictor)
    >>> list(report.attributes.columns)
    ['attribute', 'test facts', 'accuracy', 'most frequent value']
    """

    def __init__(self, predictor: Predictor) -> None:
        predictor = predictor.measured or predictor
        result = predictor.result
        dataset = predictor.dataset
        if result is None or dataset is None or not isinstance(result.metric_results, EAVMetricResults):
            raise InputError("A report needs a predictor that fit() has just returned, measured by the EAV evaluator.")
        self.predictor = predictor
        self.dataset = dataset
        self.held_out = torch.cat([part.mapped_triples for part in (dataset.validation, dataset.testing) if part])
        self.headlines = headlines(result.metric_results)
        self.attributes = attribute_table(predictor, result.metric_results, self.held_out)

    @property
    def remarks(self) -> list[str]:
        """The sentences that a reader of the figures must not miss. A model that does well has none.

        >>> warning = " ".join(eav.Report(predictor).remarks)
        >>> "no test facts" in warning
        False
        """
        part = measured_part(self.predictor)
        remarks = []
        if part != "test":
            remarks.append("There are no test facts, so these figures are of the validation facts.")
        gains = self.attributes["accuracy"] - self.attributes["most frequent value"]
        if len(gains) and (self.attributes[f"{part} facts"] * gains).sum() <= 0:
            remarks.append(f"On the {part} facts, the model does no better than guessing the most frequent value.")
        return remarks

    def to_html(self) -> str:
        """Return a page that needs no other file: how far to trust each column, the metrics, the account and plots.

        >>> page = eav.Report(predictor).to_html()
        >>> "<h2>Can I trust it?</h2>" in page
        True
        """
        predictor = self.predictor
        part = measured_part(predictor)
        # The calibration was fitted on the validation facts, so they cannot show how good it is.
        tested = self.dataset.testing.mapped_triples if part == "test" else self.held_out[:0]
        bins = reliability(predictor, tested, self.held_out, _MAX_CALIBRATION_FACTS)
        columns = trust_by_column(predictor, tested, self.held_out)
        return fill_template(
            "report.html",
            title="Training report",
            part=part,
            remarks=self.remarks,
            verdict=verdict(list(columns.values())),
            columns=summarise_columns(columns, self.attributes, predictor.labels),
            headlines=self.headlines.itertuples(index=False),
            account=getattr(self.dataset, "account", ()),
            learning_plot=plots.learning_plot(predictor.result),
            calibration_plot=plots.calibration_plot(bins) if len(bins) else None,
            embedding_plot=plots.embedding_plot(predictor),
            max_mapped=plots.MAX_MAPPED,
        )
