"""`check` beside the real server, on the corpus's CRDs and seeded mutations of them."""

from definitions import assert_check_agrees
from harness import BINARY, CORPUS, run
from mutations import corpus_crds
from samples import CRDS
from verdicts import RELEASE


def test_the_corpus_has_no_problem():
    for folder in [*(CORPUS / "crds").iterdir(), CORPUS / "edge", *CORPUS.glob("kcp/v*/*")]:
        assert run(BINARY, "check", folder).count("0 problems in") == 1, folder


def test_check_agrees_with_the_server_on_mutations(kube, tmp_path):
    assert_check_agrees(kube.url + CRDS, "admin", corpus_crds(CORPUS), tmp_path, RELEASE)
