"""Tune KGE-EAV for attributes in two ways. The budgets are tiny: raise them for real work."""

from pykeen.hpo import hpo_pipeline

import pykeen_crosse_eav as eav

dataset = eav.People(200)

# PyKEEN's own call, over the default search spaces. The stopper reports the metric that trials are pruned on.
found = hpo_pipeline(
    dataset=dataset,
    model="KGEEAV",
    training_loop="EAV",
    evaluator="EAV",
    metric="attribute.hits@1",
    direction="maximize",
    stopper="early",
    stopper_kwargs={"metric": "attribute.hits@1", "frequency": 1},
    training_kwargs={"num_epochs": 3},
    n_trials=2,
)
print(found.study.best_params)

# Around our defaults. Run this again, or in several processes at once, and the study in the file grows.
tuning = eav.tune(dataset, metric="attribute.hits@1", trials=2, epochs=3, storage="example-study.db")
predictor = eav.fit(dataset, **tuning.best)
print(predictor.result.get_metric("attribute.hits@1"))
