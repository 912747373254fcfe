from functools import partial

import pytest
import torch
from studies import data, training
from studies.folder import Folder, StudyError
from studies.model import WordModel
from studies.tasks import Words
from studies.training import Schedule, Trainer


@pytest.fixture(scope="module")
def task():
    words = data.number_words(data.generated_text(), 32)
    return Words("words", True, words, 32, partial(WordModel, 16, 33), 32, 4)


def dense(task):
    return lambda _: task.new_model().attention


@pytest.mark.parametrize("stop", [2, 7])
def test_an_interrupted_run_ends_in_the_same_weights(task, stop, tmp_path, monkeypatch):
    def trained(name):
        trainer = Trainer(Folder(tmp_path / name, {}), task, Schedule(5, 1e-2, 5, (1e-2,)))
        return trainer.adapted("dense", dense(task), seed=1).state_dict()

    whole = trained("whole")
    calls, take_step = [], training.take_step

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == stop + 1:
            raise KeyboardInterrupt
        return take_step(*arguments)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "take_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trained("resumed")
    torch.testing.assert_close(trained("resumed"), whole, rtol=0, atol=0)
    assert len(calls) == 10 + 1


def test_rates_are_chosen_without_the_test_text(task, tmp_path, monkeypatch):
    monkeypatch.delitem(task.words, "test")
    trainer = Trainer(Folder(tmp_path, {}), task, Schedule(0, 0.0, 25, (0.0, 1e-2, 10.0)))
    assert trainer.best_rate("dense", dense(task)) == 1e-2


def test_both_stages_lengthen_in_proportion():
    assert Schedule(100, 0.1, 10, (0.2,)).scaled(2.5) == Schedule(250, 0.1, 25, (0.2,))


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(StudyError, match="not a study's"):
        Folder(tmp_path, {})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
