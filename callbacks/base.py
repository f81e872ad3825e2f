"""The base class of the callbacks that act only as often as the trainer logs."""

from lightning import Callback, Trainer


class LoggingIntervalCallback(Callback):
    """A callback that limits costly work, such as reading a GPU tensor, to the logging steps."""

    @staticmethod
    def is_logging_step(trainer: Trainer) -> bool:
        """Return whether the global step of `trainer` is a multiple of its `log_every_n_steps`."""
        return trainer.global_step % max(trainer.log_every_n_steps, 1) == 0  # type: ignore[attr-defined]
