"""Figures that show a password model at work on one take."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor
from torchaudio.functional import resample

from spkrec.batch import Stream
from spkrec.functional.motion import COLUMNS, ROWS, opening
from spkrec.models.base import Example
from spkrec.models.password import Password
from spkrec.models.video_states import has_motion

RATE, WINDOW, HOP = 8000, 256, 40  # of the spectrogram
MOVES = ("stay", "next", "skip")
RATIO = "log p(video state | HMM state) / p(video state)"


def password_figures(password: Password, examples: Mapping[str, Example], entry: int) -> dict[str, Figure]:
    """The genuine take's alignment, motion and tables under `entry`, and its path beside a dubbed one's."""
    genuine, own = examples["genuine"], "video_ratios" in password.enrolled
    if own:
        tables = _own_tables(password.enrolled["video_ratios"][entry].cpu())
    else:
        tables = _shared_tables(password.tables().cpu())
    figures = {"alignment": _alignment(password, genuine, entry), "tables": tables}
    if has_motion(genuine.batch, password.video_stream).all():
        figures["motion"] = _motion(genuine.batch.streams[password.video_stream].to(torch.device("cpu")))
    if own and "dubbed" in examples:
        figures["paths"] = _paths(password, {kind: examples[kind] for kind in ("genuine", "dubbed")}, entry)
    return figures


def _paths(password: Password, examples: Mapping[str, Example], entry: int) -> Figure:
    """Each take's best path, over what the entry's tables add for each state at each frame."""
    figure = Figure((10, 4), layout="constrained")
    panels = figure.subplots(1, len(examples), sharey=True)
    ratios = F.pad(password.enrolled["video_ratios"][entry], (0, 0, 1, 0))
    for axes, (kind, example) in zip(panels, examples.items(), strict=True):
        batch = example.batch
        times = password.read(batch).times[0].cpu()
        alignment = password.align(batch, batch.labels.new_tensor([[0, entry]]))
        path, evidence = alignment.paths[0].cpu(), ratios[password.conditions(batch)[0]].T.cpu()
        mesh = axes.pcolormesh(
            times.numpy(), range(1, password.states + 1), evidence.numpy(), cmap="RdBu", vmin=-3, vmax=3
        )
        axes.step(times[path >= 0], path[path >= 0] + 1, where="mid", color="black")
        axes.set(title=f"{kind}: table_score {alignment.gains[0] / len(times):.2f}", xlabel="seconds")
    panels[0].set_ylabel("HMM state")
    panels[0].locator_params("y", integer=True)
    figure.colorbar(mesh, ax=panels, label=RATIO)
    return figure


def _own_tables(ratios: Tensor) -> Figure:
    """An entry's log ratios (V, S) as an image."""
    figure = Figure((9, 4), layout="constrained")
    axes, order = figure.subplots(), ratios.argmax(1).argsort(stable=True)
    extent = (0.5, len(ratios) + 0.5, 0.5, ratios.shape[1] + 0.5)
    image = axes.imshow(
        ratios[order].T.numpy(), "RdBu", aspect="auto", vmin=-3, vmax=3, origin="lower", extent=extent
    )
    axes.set(xlabel="video states, in the order in which they are expected", ylabel="HMM state")
    axes.locator_params(integer=True)
    figure.colorbar(image, label=RATIO)
    return figure


def _alignment(password: Password, example: Example, entry: int) -> Figure:
    """The spectrogram with the borders between states, above the best path and the video states."""
    batch, waveform = example.batch, resample(example.waveform, example.sample_rate, RATE)
    spectra = torch.stft(waveform, WINDOW, HOP, window=torch.hann_window(WINDOW), return_complex=True)
    power = spectra.abs().square()
    decibels = 10 * (power / power.max() + 1e-7).log10().numpy()
    times = password.read(batch).times[0].cpu()
    path = password.align(batch, batch.labels.new_tensor([[0, entry]])).paths[0].cpu()
    conditions = password.conditions(batch)[0].cpu()

    figure = Figure((9, 5.5), layout="constrained")
    sound, states, video = figure.subplots(3, 1, sharex=True, height_ratios=(3, 1.2, 1.2))
    top_khz = RATE / 2 / 1000
    extent = (0, len(waveform) / RATE, 0, top_khz)
    sound.imshow(decibels, origin="lower", aspect="auto", cmap="magma", extent=extent)
    sound.vlines(times[1:][path.diff() != 0], 0, top_khz, color="white", linewidth=0.7)
    sound.set_ylabel("kHz")
    sound.set_title(example.name, parse_math=False)
    states.step(times[path >= 0], path[path >= 0] + 1, where="mid")
    states.set(ylabel="HMM state", ylim=(0.5, password.states + 0.5))
    video.plot(times[conditions > 0], conditions[conditions > 0], "s", markersize=2, color="tab:green")
    video.set(ylabel="video state", xlabel="seconds")
    for axes, shown, note in (
        (states, path >= 0, "too short to align"),
        (video, conditions > 0, "static table"),
    ):
        axes.locator_params("y", integer=True)
        if not shown.any():
            axes.set_yticks([])
            axes.text(0.5, 0.5, note, ha="center", va="center", transform=axes.transAxes)
    return figure


def _motion(stream: Stream) -> Figure:
    """The blocks' motion when the lips part fastest, beside each row's vertical motion over time."""
    values, times = stream.values[0, :, : 2 * ROWS * COLUMNS], stream.times[0]
    peak, moves = int(opening(values).argmax()), values.view(-1, ROWS, COLUMNS, 2)
    limit = max(float(moves.abs().max()), 1e-3)

    figure = Figure((9, 4), layout="constrained")
    field, history = figure.subplots(1, 2, width_ratios=(1, 2.5))
    down, right = moves[peak].permute(2, 0, 1).numpy()
    field.quiver(right, down, angles="xy", scale_units="xy", scale=limit)
    field.set(
        xlim=(-1, COLUMNS), ylim=(ROWS, -1), xticks=[], yticks=[], title=f"motion at {times[peak]:.2f} s"
    )
    downward = moves[..., 0].mean(2).T.numpy()
    mesh = history.pcolormesh(
        times.numpy(), range(1, ROWS + 1), downward, cmap="RdBu_r", vmin=-limit / 2, vmax=limit / 2
    )
    history.axvline(float(times[peak]), color="black", linewidth=0.7)
    history.set(xlabel="seconds", ylabel="row of blocks", ylim=(ROWS + 0.5, 0.5))
    figure.colorbar(mesh, label="downward pixels per image")
    return figure


def _shared_tables(tables: Tensor) -> Figure:
    """The probabilities of each move in log tables (V, S, S), one panel for each move."""
    figure = Figure((9, 4), layout="constrained")
    panels = figure.subplots(1, min(len(MOVES), tables.shape[1]), sharey=True, squeeze=False)[0]
    for jump, axes in enumerate(panels):
        chances = tables.diagonal(jump, 1, 2).exp().numpy()
        extent = (0.5, chances.shape[1] + 0.5, len(tables) - 0.5, -0.5)
        image = axes.imshow(chances, aspect="auto", vmin=0, vmax=1, extent=extent)
        axes.set(title=MOVES[jump], xlabel="from HMM state")
        axes.locator_params(integer=True, min_n_ticks=1)
    panels[0].set_ylabel("video state (0 is the static table)")
    figure.colorbar(image, ax=panels, label="probability")
    return figure
