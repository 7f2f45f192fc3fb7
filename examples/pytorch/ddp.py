"""Trains a small convolutional network on the digits, with DistributedDataParallel."""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from ranks import machines_of_ranks, process_group, report
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

DIGITS = Path(__file__).with_name("digits.npz")
EPOCHS = 4
BATCH_SIZE = 32
LEARNING_RATE = 0.003


def main() -> None:
    if not DIGITS.exists():
        sys.exit("There is no digits.npz. Run `python examples/digits.py`, then submit again.")
    torch.manual_seed(0)
    with process_group() as device:
        report(f"The ranks are on {', '.join(machines_of_ranks())}.")
        model = network().to(device)
        train(DistributedDataParallel(model), load("train", device))
        check_that_ranks_agree(model)
        held_out = load("test", device)
        report(f"Accuracy on {len(held_out):,} held-out digits: {accuracy(model, held_out):.3f}")


def load(part: str, device: torch.device) -> TensorDataset:
    with np.load(DIGITS) as digits:
        images = torch.tensor(digits[f"x_{part}"], device=device).unsqueeze(1) / 255
        labels = torch.tensor(digits[f"y_{part}"], device=device).long()
    return TensorDataset(images, labels)


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, kernel_size=5, stride=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, kernel_size=3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 5 * 5, 10),
    )


def train(model: nn.Module, digits: TensorDataset) -> None:
    share = DistributedSampler[int](digits)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)
    for epoch in range(1, EPOCHS + 1):
        share.set_epoch(epoch)
        losses = []
        for images, labels in DataLoader(digits, BATCH_SIZE, sampler=share):
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()  # Averages the gradients over all ranks.
            optimizer.step()
            losses.append(loss.item())
        print(f"Epoch {epoch}: {len(share):,} digits, loss {np.mean(losses):.3f}")


def check_that_ranks_agree(model: nn.Module) -> None:
    """Each saw other digits, so their weights are equal only if they shared their gradients."""
    own = nn.utils.parameters_to_vector(model.parameters()).detach()
    everyones = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    dist.all_gather(everyones, own)
    if not all(torch.allclose(own, other, atol=1e-5) for other in everyones):
        sys.exit("The ranks have ended with different weights.")
    report(f"All {len(everyones)} ranks hold the same {len(own):,} weights.")


def accuracy(model: nn.Module, digits: TensorDataset) -> float:
    images, labels = digits.tensors
    with torch.no_grad():
        return float((model(images).argmax(dim=1) == labels).float().mean())


if __name__ == "__main__":
    main()
