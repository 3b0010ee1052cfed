"""The same jobs for asv, which follows them from commit to commit."""

from .jobs import JOBS


class Jobs:
    params = (list(JOBS),)
    param_names = ("job",)
    scale = 1

    def setup(self, name):
        job = JOBS[name]
        self.call = job.build(self.scale).call(job.function)
        self.call()

    def time_job(self, name):
        self.call()
