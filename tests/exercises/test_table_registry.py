"""An algorithm without centroids supplies its own worked table and worksheet."""

from dataclasses import replace

import pytest
from support.exercises import (
    ASSIGN_PHASE,
    DONE_PHASE,
    AlgorithmSpec,
    Capability,
    Parameters,
    TraceRecorder,
    documents,
    run_algorithm,
    tables,
    worksheets,
)

import kmeans_viz as kv

VALUES = [-3, -1, 2, 5]


def generate_snapshots(points, parameters):
    recorder = TraceRecorder(len(points))
    recorder.assign_labels((points[:, 0] > 0).astype(int))
    yield recorder.create_snapshot(ASSIGN_PHASE)
    yield recorder.create_snapshot(DONE_PHASE)


SIGN_SPEC = AlgorithmSpec(
    "sign", "sign", generate_snapshots, (ASSIGN_PHASE, DONE_PHASE), capabilities=frozenset({Capability.WORKED_TABLE})
)


def build_sign_grid(step):
    return documents.Grid("Signs", [documents.Column.from_texts("Sign", ["-+"[label] for label in step.labels])])


class SignTable(tables.WorkedTable):
    def build_grids(self):
        return [build_sign_grid(self.context.steps[-1])]

    @staticmethod
    def build_step_grids(step):
        return [build_sign_grid(step)] if step.iteration else []


@pytest.fixture(scope="module")
def sign_run():
    tables.register_worked_table(SIGN_SPEC, SignTable)
    worksheets.register_worksheet(
        SIGN_SPEC,
        lambda task: documents.Sheet("Find the signs", []),
        lambda task: documents.Sheet("Solution", [documents.Section("", [build_sign_grid(task.last_step)])]),
    )
    return run_algorithm(SIGN_SPEC, VALUES, Parameters())


def test_registered_table_is_used_by_run_and_player(sign_run):
    assert str(sign_run.table()).split() == ["Signs", "Sign", "----", "-", "-", "+", "+"]
    render_table = tables.create_table_renderer(sign_run.context)
    assert render_table(0) == ""
    assert render_table(1).count(">+</td>") == 2


def test_registered_sheets_are_used_by_worksheet(sign_run, tmp_path):
    assert sign_run.worksheet(tmp_path / "exercise.md").read_text() == "# Find the signs\n"
    key = sign_run.worksheet(tmp_path / "key.md", answers=True).read_text()
    assert key.startswith("# Solution")
    assert key.count("+ |") == 2


def test_worked_table_capability_does_not_enable_check(sign_run):
    with pytest.raises(kv.InputError, match="check"):
        kv.check(sign_run, labels=[0, 0, 1, 1])


def test_table_requires_capability(sign_run):
    run = run_algorithm(replace(SIGN_SPEC, capabilities=frozenset()), VALUES, Parameters())
    assert tables.create_table_renderer(run.context) is None
    with pytest.raises(kv.InputError, match="worked table"):
        run.table()
