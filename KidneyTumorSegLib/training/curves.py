"""Plots a member's training loss and validation Dice."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure


@dataclass(frozen=True)
class EpochMetrics:
    step: int
    loss: float
    kidney_and_tumor_dice: float
    tumor_dice: float


def save_curves(epochs: list[EpochMetrics], title: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    figure.suptitle(title)
    loss, dice = figure.subplots(1, 2)
    steps = [epoch.step for epoch in epochs]
    loss.plot(steps, [epoch.loss for epoch in epochs], ".-")
    loss.set(xlabel="step", ylabel="training loss", yscale="log")
    dice.plot(steps, [e.kidney_and_tumor_dice for e in epochs], ".-", label="kidney + tumor")
    dice.plot(steps, [e.tumor_dice for e in epochs], ".-", label="tumor")
    dice.set(xlabel="step", ylabel="validation Dice", ylim=(0, 1))
    dice.legend()
    figure.savefig(path)
