"""Update the teacher. This is a hook because DDP never calls the model's own `train_step`."""

import torch
from mmengine.dist import all_reduce_params
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from torch import Tensor

from mmseg_iboxcla.engine.unwrap import unwrap_model


@HOOKS.register_module()
class EMATeacherHook(Hook):
    """Set `teacher = decay * teacher + (1 - decay) * student` after each step, buffers included.

    Args:
        decay: The decay of the exponential moving average (EMA).
        copy_epochs: The number of initial epochs in which the teacher is a copy of the student.
        warmup: The fraction of iterations before the losses that use the teacher are enabled.
    """

    priority = 'ABOVE_NORMAL'

    def __init__(self, decay: float = 0.99, copy_epochs: int = 1, warmup: float = 0.0) -> None:
        self.decay, self.copy_epochs, self.warmup = decay, copy_epochs, warmup
        self._teacher_tensors: list[Tensor] = []
        self._student_tensors: list[Tensor] = []
        self._running_statistics: list[Tensor] = []

    def before_train(self, runner: Runner) -> None:
        model = unwrap_model(runner)
        if model.teacher is None:
            return
        student, teacher = model.student.state_dict(), model.teacher.state_dict()
        if runner.iter == 0:
            model.teacher.load_state_dict(student)
        float_names = [name for name, tensor in student.items() if tensor.is_floating_point()]
        self._student_tensors = [student[name] for name in float_names]
        self._teacher_tensors = [teacher[name] for name in float_names]
        self._running_statistics = [student[name] for name in float_names if '.running_' in name]

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: object = None) -> None:
        unwrap_model(runner).set_teacher_active(runner.iter >= self.warmup * runner.max_iters)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        if not self._teacher_tensors:
            return
        # BatchNorm statistics differ between ranks; averaging them keeps the teachers equal.
        all_reduce_params(self._running_statistics, op='mean')
        is_copying = runner.iter < self.copy_epochs * len(runner.train_dataloader)
        weight = 1.0 if is_copying else 1 - self.decay
        torch._foreach_lerp_(self._teacher_tensors, self._student_tensors, weight)
