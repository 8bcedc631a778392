"""Model-written programs in `cases/`, after the bugs that people report.

A file is named for its bug's kind, and is repaired when `BROKEN=0`. One that defines `build()`
gives `examine` its arguments. Any other is watched, on two GPUs if it speaks of CUDA.
"""

import runpy
from contextlib import suppress
from pathlib import Path

import pytest

import torchclinic as clinic

CASES = {path.stem: path for path in sorted((Path(__file__).parent / "cases").glob("*.py"))}
BUGS = [name for name in CASES if not name.startswith("sound")]
FIRST_OF_A_KIND = set({name.partition("__")[0]: name for name in reversed(BUGS)}.values())
# Right, and yet just what the mistake looks like.
DOUBTED = {
    "sound__attention_over_a_bag_as_a_model": ["batch-mixing"],
    "sound__checkpoint_offered_to_each_part": ["checkpoint-keys"],
    "sound__clean_accuracy_under_mixup": ["wrong-mode"],
    "sound__cross_entropy_written_out": ["wrong-loss-input"],
    "sound__empty_group_without_decay": ["missing-from-optimizer"],
    "sound__frames_joined_in_threes": ["scrambled-axes"],
    "sound__frames_of_one_video": ["batch-mixing"],
    "sound__frozen_group_filtered_out": ["missing-from-optimizer"],
    "sound__linear_probe_after_training": ["wrong-mode"],
    "sound__link_prediction": ["validation-leak"],
    "sound__loaded_head_left_out": ["missing-from-optimizer"],
    "sound__pairs_joined_by_view": ["batch-mixing"],
    "sound__patch_held_with_its_victim": ["maximised-loss"],
    "sound__proximal_step": ["duplicate-in-optimizer"],
    "sound__pseudo_labelled_test_rows": ["validation-leak"],
    "sound__pyramid_of_fixed_length": ["scrambled-axes"],
    "sound__recurrent_autoencoder": ["future-leak"],
    "sound__siamese": ["shared-layer"],
    "sound__statistics_frozen_for_the_last_epoch": ["wrong-mode"],
    "sound__target_domain_without_labels": ["validation-leak"],
    "sound__two_fits_by_hand": ["diverging-loss"],
    "sound__window_of_recent_losses": ["kept-graph"],
}
# Wrong, and so like a sound program that the rule could fall back to a doubt unnoticed.
SETTLED = {"scrambled-axes__width_twice_the_length"}

pytestmark = pytest.mark.filterwarnings("ignore")


def cases(names):
    return [pytest.param(n, marks=() if n in FIRST_OF_A_KIND else pytest.mark.slow) for n in names]


def report_on(name, broken, monkeypatch, tmp_path):
    monkeypatch.setenv("BROKEN", str(int(broken)))
    monkeypatch.chdir(tmp_path)
    path = CASES[name]
    source = path.read_text()
    if "def build()" in source:
        report = clinic.examine(**runpy.run_path(str(path))["build"]())
    else:
        errors = [Exception] if broken else []
        with suppress(*errors), clinic.gpus(2 * ("cuda" in source)), clinic.watch() as report:
            runpy.run_path(str(path), run_name="__main__")
    assert [reason for reason in report.skipped if "our check" in reason] == []
    return report


@pytest.mark.parametrize("name", cases(BUGS))
def test_a_bug_is_named_and_nothing_else(name, monkeypatch, tmp_path):
    report = report_on(name, True, monkeypatch, tmp_path)
    assert [finding.kind for finding in report.findings] == [name.partition("__")[0]]
    finding = report.findings[0]
    assert finding.saw and finding.where
    assert finding.level == "bug" or name not in SETTLED
    assert finding.kind in report._repr_html_()


@pytest.mark.parametrize("name", cases(CASES))
def test_a_sound_program_is_left_alone(name, monkeypatch, tmp_path):
    report = report_on(name, False, monkeypatch, tmp_path)
    assert [finding.kind for finding in report.findings] == DOUBTED.get(name, [])
    only_predicts = report.reached is not None and "backward" not in CASES[name].read_text()
    assert report.verdict == ("inconclusive" if only_predicts else "clean"), report
