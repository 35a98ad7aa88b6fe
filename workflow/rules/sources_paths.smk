# Where fetched and generated inputs go, and what their rules are to fetch.
from snakelm.config import url_source
from snakelm.runtime.sources import HubSource

HUB = f"{RESULTS}/sources/hub/{{repo_type}}s/{{repo}}/{{revision}}{{path}}"
URL = f"{RESULTS}/sources/url/{{file}}"
DEMO = f"{RESULTS}/sources/demo"


def download_source(repo_type, repo, revision, path):
    source = HubSource(repo_type=repo_type, repo=repo, revision=revision, path=path[1:])
    return Run(repo + path, source)


def download_url(file):
    source = url_source(settings, f"url/{file}")
    return Run(source.name, source)


def demo(stage):
    return named(stage, lambda: Run("demo"))
