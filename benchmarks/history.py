"""The same jobs for asv, which follows them from commit to commit."""

from .jobs import JOBS


class Jobs:
    params = (list(JOBS),)
    param_names = ("job",)
    scale = 1

    def setup(self, name):
        self.call = JOBS[name].build(self.scale).call
        self.call()

    def time_job(self, name):
        self.call()
