import pytest

from lightning_modules.schedule import Schedule


def compute_lr_scales(schedule, total_steps, step_count):
    return [schedule.compute_lr_scale(step, total_steps) for step in range(step_count)]


def test_linear_schedule_warms_up_then_decays_to_zero():
    scales = compute_lr_scales(Schedule(0.1, "linear"), total_steps=12, step_count=13)
    assert scales == pytest.approx([0, 0.5, 1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0])


def test_cosine_schedule_decays_to_zero():
    scales = compute_lr_scales(Schedule(0, "cosine"), total_steps=3, step_count=4)
    assert scales == pytest.approx([1, 0.75, 0.25, 0])


def test_schedule_without_decay_stays_constant_after_warmup():
    assert compute_lr_scales(Schedule(0.5, "none"), total_steps=4, step_count=4) == [0, 0.5, 1, 1]
