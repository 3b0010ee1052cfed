"""The one table of jobs, by topic."""

from . import arrays, embedded, evaluation, files, grids, linear, tables

TOPICS = {
    each.__name__.rpartition(".")[2]: each.JOBS
    for each in (arrays, embedded, evaluation, files, grids, linear, tables)
}
JOBS = {job.name: job for jobs in TOPICS.values() for job in jobs}
