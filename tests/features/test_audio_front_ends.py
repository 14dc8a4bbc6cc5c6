import copy
import pickle

import librosa
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import torch

from spkrec import kernels
from spkrec.errors import InputError
from spkrec.features import BFCC, LFCC, LPC, LPCC, LSP, MFCC, Gammachirp
from spkrec.functional import lsp_to_lpc

RATE, SIZE, HOP = 16000, 320, 160
FRONT_ENDS = [MFCC, LFCC, BFCC, Gammachirp, LPC, LPCC, LSP]
EXTRAS = {"energy": True, "pitch": True, "deltas": 2, "normalize": "mean_variance"}
every_front_end = pytest.mark.parametrize("kind", FRONT_ENDS)


def vowel(samples, seed=0):
    """Noise through three resonances."""
    poles = 0.97 * np.exp(2j * np.pi * np.array([500, 1500, 2600]) / RATE)
    noise = np.random.default_rng(seed).standard_normal(samples)
    signal = scipy.signal.lfilter([1], np.poly([*poles, *poles.conj()]).real, noise)
    return torch.from_numpy(0.3 * signal / np.abs(signal).max()).float()


def features(front_end, waveform, device="cpu"):
    frames, counts = front_end.to(device)(waveform[None].to(device))
    return frames[0, : counts[0]].cpu().numpy()


def reference_frames(waveform, window="hamming", size=SIZE, hop=HOP):
    emphasised = scipy.signal.lfilter([1, -0.95], [1], waveform.double().numpy())
    taper = scipy.signal.get_window(window, size, fftbins=False)
    return librosa.util.frame(emphasised, frame_length=size, hop_length=hop, axis=0) * taper


def reference_cepstra(frames, bank):
    power = np.abs(np.fft.rfft(frames, 2 * bank.shape[1] - 2)) ** 2
    return scipy.fft.dct(np.log(power @ bank.T), norm="ortho")[:, 1:13]


def reference_lpc(frames, order):
    lags = [np.correlate(frame, frame, "full")[SIZE - 1 : SIZE + order] for frame in frames]
    return np.array([scipy.linalg.solve_toeplitz(r[:-1], -r[1:]) for r in lags])


@pytest.mark.parametrize("window", ["hamming", "hann", "blackman", "rectangular"])
@pytest.mark.parametrize(("rate", "fft"), [(8000, 256), (16000, 512), (44100, 1024)])
def test_mfcc_equals_librosa(device, window, rate, fft):
    waveform = torch.randn(rate // 2)
    bank = librosa.filters.mel(sr=rate, n_fft=fft, n_mels=26, htk=True, norm=None, dtype=np.float64)
    expected = reference_cepstra(reference_frames(waveform, window, rate // 50, rate // 100), bank)
    found = features(MFCC(sample_rate=rate, window=window), waveform, device)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "edges"),
    [(LFCC, np.linspace(0, 8000, 28)), (BFCC, 600 * np.sinh(np.linspace(0, np.arcsinh(8000 / 600), 28)))],
)
def test_other_scales_equal_interpolated_triangles(device, kind, edges):
    hertz, waveform = np.fft.rfftfreq(512, 1 / RATE), torch.randn(8000)
    bank = np.array([np.interp(hertz, edges[n : n + 3], [0, 1, 0]) for n in range(26)])
    expected = reference_cepstra(reference_frames(waveform), bank)
    np.testing.assert_allclose(features(kind(), waveform, device), expected, atol=1e-3)


@pytest.mark.parametrize("chirp", [0.0, -2.0])
def test_gammachirp_filter_is_the_spectrum_of_its_impulse_response(chirp):
    centre = np.expm1(np.linspace(0, np.log1p(0.00437 * 8000), 28)[16]) / 0.00437
    t = np.arange(1, 512) / RATE
    phase = 2 * np.pi * centre * t + chirp * np.log(t)
    response = t**3 * np.exp(-2 * np.pi * 1.019 * (24.7 + 0.108 * centre) * t) * np.cos(phase)
    power = np.abs(np.fft.rfft(response, 512)) ** 2
    np.testing.assert_allclose(Gammachirp(chirp=chirp).bank[:, 15], power / power.max(), atol=1e-3)


@pytest.mark.parametrize("order", [1, 12, 39])
def test_autocorrelation_lpc_solves_the_toeplitz_system(device, order):
    waveform = vowel(8000) + 0.01 * torch.randn(8000)
    expected = reference_lpc(reference_frames(waveform), order)
    np.testing.assert_allclose(features(LPC(order=order), waveform, device), expected, atol=1e-4)


def test_covariance_lpc_is_the_least_squares_predictor(device):
    waveform = vowel(2000) + 0.01 * torch.randn(2000)
    delayed = [scipy.linalg.toeplitz(x[12:], x[12::-1]) for x in reference_frames(waveform, "rectangular")]
    expected = [np.linalg.lstsq(matrix[:, 1:], -matrix[:, 0])[0] for matrix in delayed]
    found = features(LPC(method="covariance", window="rectangular"), waveform, device)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_lpcc_is_the_cepstrum_of_the_all_pole_spectrum(device):
    waveform = vowel(2000) + 0.01 * torch.randn(2000)
    polynomials = np.insert(reference_lpc(reference_frames(waveform), 12), 0, 1, axis=1)
    expected = 2 * np.fft.irfft(-np.log(np.abs(np.fft.rfft(polynomials, 8192))))[:, 1:13]
    np.testing.assert_allclose(features(LPCC(), waveform, device), expected, atol=1e-4)


@pytest.mark.parametrize("order", [1, 2, 11, 12, 40])
def test_lsp_are_the_angles_of_the_sum_and_difference_roots(device, order):
    waveform, expected = vowel(2000) + 0.01 * torch.randn(2000), []
    for coefficients in reference_lpc(reference_frames(waveform), order):
        a = np.array([1, *coefficients, 0])
        angles = np.angle([*np.roots(a + a[::-1]), *np.roots(a - a[::-1])])
        expected.append(np.sort(angles[(angles > 1e-6) & (angles < np.pi - 1e-6)]))
    np.testing.assert_allclose(features(LSP(order=order), waveform, device), expected, atol=1e-5)


def awkward_signals():
    t, speech = torch.arange(640) / RATE, vowel(640)
    tones = [torch.sin(2 * torch.pi * hertz * t) for hertz in (50, 440, 4000, 7990)]
    return torch.stack([0 * t, 0 * t + 0.5, *tones, (50 * speech).clamp(-1, 1), 1e-6 * speech])


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("window", ["hamming", "blackman"])
def test_lsp_rise_and_convert_back_on_awkward_signals(device, backend, window):
    waveforms = awkward_signals().to(device)
    for order in range(1, 41) if window == "hamming" else (12, 39, 40):
        settings = {"order": order, "window": window, "silence_db": None}
        with kernels.use(backend):
            lsp, lpc = (kind(**settings).to(device)(waveforms)[0] for kind in (LSP, LPC))
        assert (lsp.diff() > 0).all() and (lsp > 0).all() and (lsp < torch.pi).all(), order
        torch.testing.assert_close(lsp_to_lpc(lsp), lpc, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "front_end",
    [kind(order=order, **EXTRAS) for kind in (MFCC, LPCC, LSP) for order in (1, 13, 40)]
    + [LPC(method="covariance", order=40)],
    ids=lambda front_end: f"{type(front_end).__name__}-{front_end.order}",
)
def test_values_and_gradients_are_finite_on_awkward_signals(device, front_end):
    waveforms = awkward_signals().to(device).requires_grad_()
    frames = front_end.to(device)(waveforms)[0]
    (frames * torch.randn_like(frames)).sum().backward()
    assert frames.isfinite().all() and waveforms.grad.isfinite().all()


def test_lsp_crowded_at_the_nyquist_frequency_stay_apart(device):
    tone = torch.sin(2 * torch.pi * 7999 / RATE * torch.arange(4000, dtype=torch.float64)).float()
    lsp = features(LSP(order=40, window="blackman", frame_seconds=0.1), tone, device)
    assert (np.diff(lsp) > 0).all() and (lsp < np.pi).all()


def test_deltas_equal_librosa(device):
    found = features(MFCC(deltas=2), vowel(8000), device)
    for layer in (0, 12):
        expected = librosa.feature.delta(found[:, layer : layer + 12], width=5, axis=0, mode="nearest")
        np.testing.assert_allclose(found[:, layer + 12 : layer + 24], expected, atol=1e-5)


def test_normalisation_counts_only_speech(device):
    waveform = torch.cat([vowel(4000), torch.zeros(4000)])
    plain = features(MFCC(), waveform, device)
    centred = plain - plain.mean(0)
    np.testing.assert_allclose(features(MFCC(normalize="mean"), waveform, device), centred, atol=1e-4)
    scaled = features(MFCC(normalize="mean_variance"), waveform, device)
    np.testing.assert_allclose(scaled, centred / plain.std(0), atol=1e-4)


@pytest.mark.parametrize("kind", [MFCC, LPC])
def test_energy_is_relative_to_the_highest_level_held_for_seven_frames(device, kind):
    waveform = vowel(8000) * torch.linspace(0.2, 1, 8000)
    energies = np.square(reference_frames(waveform)).sum(1)
    level = np.lib.stride_tricks.sliding_window_view(energies, 7).min(1).max()
    found = features(kind(energy=True), waveform, device)[:, -1]
    np.testing.assert_allclose(found, np.log(energies / level), atol=1e-4)


@pytest.mark.parametrize("hertz", [75, 120, 210, 380])
def test_pitch_is_the_fundamental_and_noise_is_unvoiced(device, hertz):
    harmonics, t = torch.arange(1, 11)[:, None], torch.arange(8000) / RATE
    voiced = (torch.sin(2 * torch.pi * hertz * harmonics * t) / harmonics).sum(0)
    tone, noise = (features(MFCC(pitch=True), x, device)[3:-3, -2:] for x in (voiced, torch.randn(8000)))
    np.testing.assert_allclose(100 * 2 ** tone[:, 0], hertz, rtol=0.03)
    assert tone[:, 1].min() > noise[:, 1].max()


def test_silence_is_dropped_and_times_survive(device):
    pause = 1e-5 * torch.randn(4800)
    waveform = torch.cat([pause, torch.randn(4800), pause, torch.randn(4800), pause])[None].to(device)
    lengths = torch.tensor([24000], device=device)
    times = MFCC(preemphasis=0).to(device).stream(waveform, lengths).times[0].cpu()
    spoken = torch.cat([torch.arange(30, 61), torch.arange(90, 121)]) / 100
    torch.testing.assert_close(times, spoken)
    trimmed = MFCC(preemphasis=0, trim_ends_only=True).to(device).stream(waveform, lengths).times[0].cpu()
    torch.testing.assert_close(trimmed, torch.arange(30, 121) / 100)


@every_front_end
def test_a_click_and_digital_silence_leave_quiet_speech_alone(device, kind):
    speech = torch.cat([1e-3 * vowel(8000), torch.zeros(32000)])
    clicked = speech.clone()
    clicked[20000] = 1
    clean, found = features(kind(), speech, device), features(kind(), clicked, device)
    assert 49 <= len(clean) <= 51 and len(found) <= len(clean) + 2
    np.testing.assert_array_equal(found[: len(clean)], clean)


@every_front_end
def test_level_does_not_matter(device, kind):
    front_end, waveform = kind(energy=True), vowel(4000) + 0.01 * torch.randn(4000)
    quiet = features(front_end, waveform / 1024, device)
    np.testing.assert_allclose(quiet, features(front_end, waveform, device), atol=1e-4)


@every_front_end
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_batch_mates_and_padding_do_not_matter(device, kind, backend):
    quiet, front_end = 1e-3 * vowel(6400), kind(**EXTRAS).to(device)
    waveforms = torch.full((4, 48000), torch.nan)  # row 0 is a damaged recording
    waveforms[1, :6400], waveforms[2], waveforms[3, :100] = quiet, torch.randn(48000), 1
    with kernels.use(backend):
        frames, counts = front_end(waveforms.to(device), torch.tensor([48000, 6400, 48000, 100]))
        alone = features(front_end, quiet, device)
    assert counts.tolist() == [0, len(alone), 299, 0]
    np.testing.assert_allclose(frames[1, : len(alone)].cpu(), alone, atol=1e-4)
    assert not frames[1, len(alone) :].any() and not frames[[0, 3]].any()


@every_front_end
def test_audio_shorter_than_a_frame_gives_no_frames(device, kind):
    frames, counts = kind(**EXTRAS).to(device)(torch.ones(2, 160, device=device))
    assert frames.shape == (2, 1, 45) and counts.tolist() == [0, 0]


@every_front_end
def test_strided_input_and_double_precision_agree(device, kind):
    stereo = torch.stack([vowel(4000), vowel(4000, 1)], 1) + 0.01 * torch.randn(4000, 2)
    single = kind().to(device)(stereo.T.to(device))[0]
    double = kind().to(device).double()(stereo.T.to(device).double())[0]
    assert double.dtype == torch.float64
    torch.testing.assert_close(single.double(), double, atol=1e-3, rtol=0)
    torch.testing.assert_close(kind().to(device).double()(stereo.T.to(device))[0], single, atol=1e-4, rtol=0)


@every_front_end
def test_copies_and_autocast_change_nothing(device, kind):
    front_end, waveform = kind(order=9, **EXTRAS), vowel(4000)
    expected = features(front_end, waveform, device)
    for other in (copy.deepcopy(front_end), pickle.loads(pickle.dumps(front_end))):
        with torch.autocast(device.type, torch.bfloat16):
            np.testing.assert_array_equal(features(other, waveform, device), expected)


@pytest.mark.parametrize("kind", [MFCC, LSP])
def test_a_compiled_network_can_hold_a_front_end(device, kind):
    front_end, waveforms = kind().to(device), vowel(2000)[None].to(device)

    def network(waveforms):
        return front_end(2 * waveforms)[0].tanh().mean(1)

    torch.testing.assert_close(torch.compile(network, backend="aot_eager")(waveforms), network(waveforms))


@pytest.mark.parametrize(
    ("kind", "settings"), [*((k, {}) for k in FRONT_ENDS), (LPC, {"method": "covariance"})]
)
def test_gradcheck(device, kind, settings):
    front_end = kind(sample_rate=8000, order=5, **EXTRAS, **settings).to(device).double()
    waveforms = torch.randn(2, 900, dtype=torch.float64, device=device, requires_grad=True)
    lengths = torch.tensor([900, 500])
    assert torch.autograd.gradcheck(lambda x: front_end(x, lengths)[0], waveforms, fast_mode=True)


@pytest.mark.parametrize(
    ("kind", "settings", "named"),
    [
        (MFCC, {"order": 41}, "order"),
        (MFCC, {"filters": 12}, "filters"),
        (MFCC, {"filters": 200}, "filters"),
        (MFCC, {"high_hz": 9000}, "high_hz"),
        (MFCC, {"window": "kaiser"}, "hamming"),
        (LSP, {"method": "covariance"}, "unstable"),
        (LPC, {"order": 40, "frame_seconds": 0.002}, "order"),
    ],
)
def test_impossible_settings_are_named(kind, settings, named):
    with pytest.raises(InputError, match=named):
        kind(**settings)
