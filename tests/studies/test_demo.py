"""The demo's steps, with tiny random networks in place of the models that it downloads."""

import tracejury as tj
from tests.support.judging import configure, served
from tests.support.openai_server import OpenAIServer
from tests.support.stand_in import any_reply
from tests.support.tiny_models import save_decoder


def test_the_demo_runs_and_then_resumes(cli, workspace):
    folder = save_decoder(workspace.path / "smol", template="always-thinks", intermediate_size=512)
    with OpenAIServer(any_reply) as server:
        configure(
            workspace,
            nli=served(server),
            deberta=served(server, model="hasty"),
            smol={"backend": "transformers", "model": folder.name},
        )
        result, calls = tj.demo(workspace.path), len(server.calls)
        said = cli("demo").out
        assert len(server.calls) == calls
    (change,) = result.comparison.comparisons
    assert (result.comparison.a, result.comparison.b) == ("awareness@1", "awareness@2")
    assert result.rates.rubric == "awareness@2"
    assert (
        change.accuracy.change.text(percent=True) in said.partition("edit of the rubric help?")[2]
    )
    *judged, reviewed = [r.n for r in result.rates.rates if r.question == result.probe.question]
    assert judged == [176] * 3
    assert reviewed == 70 + 52
    assert result.probe.conclusive
    assert not tj.status(workspace).stale_results
    kappas = {score.judge: score.binary_kappa for score in result.learned.scores}
    assert list(kappas) == ["learned:awareness", "nli", "deberta"]
    assert kappas["learned:awareness"].value > 0.3
    assert f"corrected with {reviewed} labels" in said
    assert len(result.replies) == 2
    assert sum(1 + len(line) // 100 for line in said.splitlines()) <= 60
    assert "The report is" in said
    assert said.rstrip().endswith(f"tracejury -C {workspace.path} serve")
    assert result.steering.sweep
    assert tj.review_status(workspace, result.open_batch).answered == 0
    assert "learned:awareness" in result.report.read_text()
