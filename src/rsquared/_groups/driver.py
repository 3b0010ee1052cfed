"""Accumulate a job by group."""

import math

import numpy as np

from .._core.table import WORD
from .._engine.gaps import omit_of
from .._engine.splitting import SplitStates, split_of
from .._engine.tally import Tally, check_size
from .._inputs.blocks import Array
from .._inputs.faults import missing_label, resolve_non_finite
from .._inputs.job import Job
from .numbering import Numbering
from .passes import sums_by_group

# From here, summing the target on its own saves more than a second pass costs.
_SPLIT_FROM_MODELS, _SPLIT_FROM_VALUES = 9, 2**18


def tally_by_group(job: Job) -> Tally:
    """The tally of the groups that have rows."""
    numbering = Numbering.of(job)
    states = states_by_group(job, numbering)
    counts, labels = states[WORD["count"]], numbering.groups.labels
    if np.count_nonzero(counts[:-1, 0, 0]) == len(labels) and not np.count_nonzero(counts[-1]):
        return Tally(states[:, :-1], job.layout._replace(groups=numbering.groups))
    has_rows = counts.any(axis=(1, 2))
    kept = np.count_nonzero(has_rows)
    found = numbering.groups.taken(has_rows[:-1], has_missing=bool(has_rows[-1]))
    states = states[:, :kept] if has_rows[:kept].all() else states.compress(has_rows, axis=1)
    return Tally(states, job.layout._replace(groups=found))


def states_by_group(job: Job, numbering: Numbering) -> Array:
    """States shaped `(words, groups + 1, models, outputs)`. The last have no label."""
    fields, (models, outputs, _) = job.layout.metrics.fields, job.shape
    check_size(len(numbering.groups.labels), models, outputs, fields)
    is_large = models >= _SPLIT_FROM_MODELS and math.prod(job.shape) >= _SPLIT_FROM_VALUES
    if is_large and (split := split_of(fields, omit_of(job))):
        target, is_sound = sums_by_group(job.of_target_alone(), numbering, split.of_target)
        own, is_finite = sums_by_group(job, numbering, split.of_models)
        states, finite = SplitStates(target, own, split).joined(), is_sound and is_finite
    else:
        states, finite = sums_by_group(job, numbering, fields)
    unlabelled = states[:, -1]
    if np.count_nonzero(unlabelled[WORD["count"]]):
        if job.nan_policy == "raise":
            raise missing_label(job, numbering.rows_without_label())
        unlabelled[WORD["true_mean"] :, unlabelled[WORD["count"]] > 0] = np.nan
        if job.nan_policy != "propagate":
            unlabelled[:] = 0
    if not finite:
        resolve_non_finite(states, job.layout, job.nan_policy, job)
    return states
