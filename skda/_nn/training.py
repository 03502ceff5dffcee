"""The training loop that all networks share."""

import copy
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from tqdm.auto import tqdm

from skda._nn.settings import Settings
from skda._utils.typing import FloatArray, IntArray


@dataclass(frozen=True)
class TrainingOptions:
    """The schedule of the training loop, and the chunk size of prediction."""

    checkpoint_interval: int = 500
    loss_interval: int = 50
    """The steps between readings of the loss, each of which synchronises with the GPU."""
    decay_fraction: float = 0.4
    """The final fraction of a run, in which the learning rates decay to zero."""
    chunk_rows: int = 1024


OPTIONS = TrainingOptions()
_CAPTURE_LOCK = threading.Lock()


@contextmanager
def use_default_modes() -> Iterator[None]:
    """Suspend the calling thread's inference mode, `no_grad`, autocast and default device.

    The default dtype is process-wide, so it is not changed, and tensors get an explicit dtype.
    """
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":  # this context slows every operation
            stack.enter_context(torch.device("cpu"))
        yield


def require_device(name: str) -> None:
    """Raise if the device `name` is not available."""
    if name not in (available := ["auto", "cpu", *_list_gpu_names()]):
        raise ValueError(f"device={name!r} is not available here. Use one of {available}.")


def find_device(name: str) -> torch.device:
    """Return the device `name`, or the CPU if it is unavailable, as after loading elsewhere."""
    name = "cuda" if name == "auto" else name
    return torch.device(name if name in _list_gpu_names() else "cpu")


def _list_gpu_names() -> list[str]:
    numbered = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cuda", *numbered] if numbered and torch.cuda.is_available() else []


@use_default_modes()
def predict_proba(classifier: nn.Module, X: FloatArray, device: str) -> FloatArray:
    """Return the softmax of a fitted network's outputs."""
    target = find_device(device)
    if target.type != "cpu":
        classifier = copy.deepcopy(classifier).to(target)
    with torch.no_grad():
        chunks = torch.tensor(X, dtype=torch.float32).split(OPTIONS.chunk_rows)
        logits = torch.cat([classifier(chunk.to(target)) for chunk in chunks])
    return softmax(logits.cpu().double().numpy(), axis=1)


class Trainer:
    """One run of stochastic optimisation: its device, random numbers and optimisers.

    A step must have fixed shapes and read no tensor's value, since a GPU records it once as a
    CUDA graph and replays that: these networks are so small that launching their kernels one by
    one would take longer than running them.
    """

    def __init__(self, modules: list[nn.Module], settings: Settings, seed: int) -> None:
        self.settings = settings
        self.device = find_device(settings.device)
        self.model = nn.ModuleList(modules).to(self.device, torch.float32).train()
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.optimisers: list[torch.optim.Adam] = []
        self.progress = self.to_tensor(0.0)
        """The completed fraction of the run."""
        self.image_type = torch.bfloat16 if self.device.type == "cuda" else torch.float32

    def to_tensor(self, array: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(array, device=self.device).to(dtype)

    def sample_normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32, device=self.device)

    def sample_uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=torch.float32, device=self.device)

    def sample_integers(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape, generator=self.generator, device=self.device)

    def sample_categorical(self, proba: Tensor) -> Tensor:
        """Draw an index along the last axis of `proba`."""
        uniform = self.sample_uniform(*proba.shape[:-1], 1)
        return (proba.cumsum(dim=-1)[..., :-1] < uniform).sum(dim=-1)

    def make_row_sampler(self, group: IntArray) -> Callable[[Tensor], Tensor]:
        """Return a function that draws one row from each of the groups that it is given."""
        sizes = np.bincount(group)
        order, start, size = (
            self.to_tensor(array, torch.long)
            for array in (np.argsort(group, kind="stable"), sizes.cumsum() - sizes, sizes)
        )
        return lambda g: order[start[g] + self.sample_integers(2**62, *g.shape) % size[g]]

    def make_optimiser_step(
        self, lr_factors: dict[nn.Module, float], momentum: float = 0.9
    ) -> Callable[[Tensor], None]:
        """Return a function that takes one Adam step on a loss, for these modules only."""
        rates = [factor * self.settings.learning_rate for factor in lr_factors.values()]
        optimiser = torch.optim.Adam(
            [{"params": module.parameters(), "lr": self.to_tensor(0.0)} for module in lr_factors],
            betas=(momentum, 0.99),
            fused=True,
            capturable=self.device.type == "cuda",
        )
        self.optimisers.append(optimiser)
        variables = [variable for module in lr_factors for variable in module.parameters()]

        def step_optimiser(loss: Tensor) -> None:
            loss.backward(inputs=variables)
            decay = ((1 - self.progress) / OPTIONS.decay_fraction).clamp(max=1)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                torch.mul(decay, rate, out=group["lr"])
            optimiser.step()
            optimiser.zero_grad()

        return step_optimiser

    def run(
        self, step: Callable[[], Tensor], steps: int, task: Any, tolerance: float | None = None
    ) -> list[float]:
        """Repeat `step`, leave the model on the CPU, and return each interval's mean loss.

        `task` holds the other inputs, such as the data, and is hashed into the checkpoint's name.
        If the loss falls by less than `tolerance` per interval, the run skips to its last steps.
        """
        path = self._get_checkpoint_path(task, steps)
        n_done, losses = self._load_checkpoint(path) if path and path.exists() else (0, [])
        total = self.to_tensor(0.0)

        def accumulate_step() -> None:
            total.add_(step().detach())

        is_cuda = self.device.type == "cuda"
        take_step = _wrap_in_cuda_graph(accumulate_step, self) if is_cuda else accumulate_step
        # Without `verbose`, the bar appears only in a terminal, and for long runs.
        options = {} if self.settings.verbose else {"disable": None, "delay": 30, "leave": False}
        with tqdm(total=steps, initial=n_done, unit="step", **options) as bar:
            while n_done < steps:
                size = min(OPTIONS.loss_interval, steps - n_done)
                for index in range(n_done, n_done + size):
                    self.progress.fill_(index / steps)
                    take_step()
                losses.append(total.item() / size)
                total.zero_()
                self._require_finite(losses[-1])
                n_done += size
                if tolerance is not None and _has_plateaued(losses, tolerance):
                    n_done = max(n_done, steps - len(losses) * OPTIONS.loss_interval // 2)
                bar.update(n_done - bar.n)
                if path and (n_done == steps or n_done % OPTIONS.checkpoint_interval < size):
                    self._save_checkpoint(path, n_done, losses)
        self.model.cpu().eval()
        self._require_finite(sum(p.detach().square().sum().item() for p in self.model.parameters()))
        return losses

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise FloatingPointError(
                "Training diverged: the loss or the weights are no longer finite. Lower "
                f"network_params['learning_rate'] from {self.settings.learning_rate}."
            )

    def _get_checkpoint_path(self, task: Any, steps: int) -> Path | None:
        """Return a path named by a hash of the run's inputs, so that only that run resumes."""
        if self.settings.checkpoint_dir is None:
            return None
        start = [value.cpu().numpy() for value in self.model.state_dict().values()]
        settings = replace(self.settings, checkpoint_dir=None, verbose=0, device=self.device.type)
        name = joblib.hash((task, steps, start, settings, self.generator.initial_seed()))
        return Path(self.settings.checkpoint_dir, f"skda-v1-{name}.pt")

    def _save_checkpoint(self, path: Path, n_done: int, losses: list[float]) -> None:
        state = {
            "done": n_done,
            "losses": losses,
            "model": self.model.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
            "generator": self.generator.get_state(),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, partial := path.with_suffix(".partial"))
        partial.replace(path)

    def _load_checkpoint(self, path: Path) -> tuple[int, list[float]]:
        state = torch.load(path, map_location=self.device, weights_only=True)
        self.model.load_state_dict(state["model"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.generator.set_state(state["generator"].cpu())
        return state["done"], state["losses"]


def _has_plateaued(losses: list[float], tolerance: float) -> bool:
    """Return whether the loss fell by less than `tolerance` per interval in the last four."""
    if len(losses) < 4:
        return False
    before, now = sum(losses[-4:-2]), sum(losses[-2:])
    return before - now < 4 * tolerance


def _wrap_in_cuda_graph(step: Callable[[], None], trainer: Trainer) -> Callable[[], None]:
    """Return a function that takes one step: eagerly at first, and then as a CUDA graph."""
    graph = None

    def take_step() -> None:
        nonlocal graph
        if graph is not None:
            graph.replay()
            return
        with _CAPTURE_LOCK, torch.cuda.device(trainer.device):
            stream = torch.cuda.Stream()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                step()  # allocates the optimisers' state and the libraries' workspaces
            graph = torch.cuda.CUDAGraph()
            graph.register_generator_state(trainer.generator)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                step()  # is recorded, and not run

    return take_step
