"""Where the ids of an updated graph were before."""

from typing import NamedTuple

import torch
from torch import Tensor

from .schema import Schema

#: Stands for the former id of what is new.
NEW = -1


class Origins(NamedTuple):
    """The former id of each entity, and of each pair of an attribute and a value. Relations keep their ids."""

    entities: Tensor
    pairs: Tensor

    @classmethod
    def between(cls, former: Schema, schema: Schema, entities: Tensor) -> Origins:
        """Find the former pairs, given each entity's former id."""
        values = entities[schema.domains.items].unsqueeze(1)
        return cls(entities, former.pairs_of(schema.domains.rows(), values)[:, 0])


def places_among(former: Tensor, ids: Tensor) -> Tensor:
    """Return the place of each id among some sorted ones, or ``NEW``."""
    places = torch.searchsorted(former, ids)
    return places.masked_fill_(places == torch.searchsorted(former, ids, right=True), NEW)


def carried(weights: Tensor, origins: Tensor) -> Tensor:
    """Return an embedding matrix's rows at these former places. What is new gets their mean."""
    if not len(origins):  # An embedding matrix has at least one row.
        origins = torch.tensor([NEW])
    origins = origins.to(weights.device)
    rows = weights.detach().index_select(0, origins.clamp_min(0))
    if (is_new := origins == NEW).any():
        rows[is_new] = weights.detach().mean(dim=0)
    return rows
