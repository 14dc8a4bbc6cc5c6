"""Each password's own tables, the supervector, and what noise changes."""

import itertools
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from password_systems import OWN, assert_same, trained, without_video

from spkrec.batch import Batch, Stream
from spkrec.errors import InputError
from spkrec.features import LPC, Motion
from spkrec.models import GMM
from spkrec.models.password_levels import mixtures_of, rows_of, some_labels
from spkrec.models.password_noise import estimated_snr, noisiness, quiet_takes
from spkrec.models.password_tables import RELEVANCE

TABLES = OWN | {"up_to": "video_tables"}


@pytest.fixture(scope="module")
def noisy(talking_faces, as_batch):
    return [as_batch(talking_faces.split(name), snr_db=0.0) for name in ("background", "enroll", "test")]


@pytest.fixture(scope="module")
def twins(splits, noisy):
    return trained([splits[0], noisy[0]], [splits[1], noisy[1]], **TABLES, noisy_twin=True)


def joined(*batches):
    streams = {name: Stream.concatenate([b.streams[name] for b in batches]) for name in batches[0].streams}
    return Batch(streams, torch.cat([b.labels for b in batches]), torch.cat([b.speakers for b in batches]))


@pytest.mark.parametrize("weight", [1, 4], ids=["quiet", "drowned"])
def test_the_scores_are_those_of_the_best_of_all_paths(weight, splits):
    model = trained(*splits[:2], **TABLES | {"states": 3, "cosine_weight": 0.0})
    take = splits[2].select(torch.tensor([0]))
    audio, energy = take.streams["audio"], take.streams["energy"]
    audio = audio.keep_frames(torch.arange(audio.times.shape[1])[None] % 16 == 0)
    energy = energy if weight == 1 else energy.with_values(0 * energy.values)
    take = replace(take, streams=take.streams | {"audio": audio, "energy": energy})
    frames, seen, static = audio.values[0], model.conditions(take)[0] - 1, model.tables()[0]
    assert len(seen.unique()) > 1 and seen.min() >= 0
    scores = model(take)
    for entry in (0, 4):
        level = rows_of(model.enrolled.tensors(), torch.tensor([entry]))
        emissions = [GMM(**vars(mixtures_of(model.ubm, level)[0][j])).log_prob(frames) for j in range(3)]
        paths = [
            p
            for p in itertools.combinations_with_replacement(range(3), len(frames))
            if (p[0], p[-1]) == (0, 2)
        ]
        steps = range(1, len(frames))
        heard = torch.tensor([sum(emissions[j][t] for t, j in enumerate(p)) for p in paths])
        moved = torch.tensor([sum(static[p[t - 1], p[t]] for t in steps) for p in paths])
        lips = torch.tensor([sum(level["video_ratios"][0, seen[t], p[t]] for t in steps) for p in paths])
        best, blind = (heard + weight * (moved + lips)).max(), (heard + weight * moved).max()
        expected = best / len(frames) - GMM(**vars(model.ubm)).log_prob(frames).mean()
        assert scores.value[0, entry].item() == pytest.approx(expected.item(), abs=1e-3)
        gain = (best - blind) / weight / len(frames)
        assert scores.parts["table_score"][0, entry].item() == pytest.approx(gain.item(), abs=1e-3)


def test_a_states_table_is_a_distribution_over_video_states_that_favours_those_seen(twins, splits):
    take, prior = splits[1].select(torch.tensor([0])), twins.background["video_prior"]
    seen = twins.conditions(take) - 1
    common = int(seen[0].mode().values)
    paths = (seen == common).long()  # state 1 has the frames of one video state, and state 2 has none
    ratios = twins.own_tables.ratios(take, paths, 3)[0]
    torch.testing.assert_close(prior @ ratios.exp(), torch.ones(3))
    assert ratios[common, 1] > 0.5 and not ratios[:, 2].any()
    assert ratios[:, 1].min() >= torch.log(RELEVANCE / (paths.sum() + RELEVANCE)) - 1e-4


def test_own_tables_stand_aside_where_either_side_lacks_video(splits):
    background, enrolment, test = splits
    audio_only = trained(background, enrolment, **OWN | {"up_to": "hmm"})(test)
    model = trained(background, enrolment, **TABLES)
    assert_same(model(without_video(test)), audio_only)
    model.enroll([without_video(enrolment)])
    assert_same(model(test).map(lambda values: values[:, 6:]), audio_only)
    assert model(test).parts["table_score"][:, :6].isfinite().all()
    assert_same(trained(without_video(background), enrolment, **TABLES)(test), audio_only)


def test_a_background_that_is_mostly_sound_gives_the_video_states_of_its_films(splits):
    background, enrolment, _ = splits
    films = trained(background, enrolment, **OWN).background
    mixed = trained(
        [without_video(enrolment), joined(background, without_video(background))], enrolment, **OWN
    )
    for name in ("video_prior", "video_variance", "sync_covariance"):
        torch.testing.assert_close(mixed.background[name], films[name], atol=2e-3, rtol=0.02)


def test_the_cosine_is_between_the_offsets_of_the_means(splits):
    background, enrolment, test = splits
    plain, model = (
        trained(background, enrolment, up_to="hmm", cosine_weight=weight) for weight in (0.0, 3.0)
    )
    ubm = model.ubm

    def offsets(batch, rows):
        values, lengths, _ = batch.streams["audio"]
        frames = torch.cat([values[row, : lengths[row]] for row in rows])[:, None]
        densities = torch.distributions.Normal(ubm.means, ubm.variances.sqrt()).log_prob(frames).sum(2)
        shares = (densities + ubm.weights.log()).softmax(1)[..., None]
        return ((shares * (frames - ubm.means)).sum(0) / (shares.sum(0) + 1) / ubm.variances.sqrt()).flatten()

    entry = offsets(enrolment, (enrolment.labels == 2).nonzero()[:, 0])
    expected = torch.stack(
        [F.cosine_similarity(offsets(test, [row]), entry, dim=0) for row in range(len(test))]
    )
    torch.testing.assert_close(
        (model(test).value - plain(test).value)[:, 2], 3 * expected.double(), atol=2e-3, rtol=0
    )


def test_the_ratio_of_speech_to_noise_is_estimated():
    # Both are white, so pre-emphasis leaves their ratio as it is. The "speech" fills half of the time.
    wanted = torch.tensor([0.0, 10.0, 30.0])
    speech = torch.randn(3, 32000) * 2**0.5 * (torch.arange(32000) % 8000 < 4000)
    waveforms = speech + torch.randn(3, 32000) * 10 ** (-wanted[:, None] / 20)
    energy = LPC(order=1, hop_seconds=0.02, energy=True, silence_db=None)
    lengths = torch.tensor([32000, 16000, 24000])
    batch = Batch({"energy": energy.stream(0.01 * waveforms, lengths)}, lengths, lengths)
    torch.testing.assert_close(estimated_snr(batch, "energy"), wanted, atol=2.5, rtol=0)
    assert noisiness(torch.tensor([40.0, 15.0, 5.0, -5.0, -20.0])).tolist() == [0, 0, 0.5, 1, 1]
    with pytest.raises(InputError, match=r"add \+features@streams.loudness=energy"):
        estimated_snr(batch, "loudness")


def test_an_entry_with_noisy_takes_alone_keeps_them(splits, noisy):
    quiet = splits[1].select(splits[1].labels < 4)
    kept = joined(*quiet_takes([noisy[1], quiet], "energy"))
    snr = estimated_snr(kept, "energy")
    assert set(kept.labels[snr < 5].tolist()) == {4, 5}
    assert (snr > 15).sum() == len(quiet)


def test_noisy_copies_cost_quiet_tests_nothing(twins, splits, noisy):
    assert_same(twins(splits[2]), trained(*splits[:2], **TABLES)(splits[2]))
    mixed = twins(joined(noisy[2], splits[2]))
    assert_same(mixed.map(lambda values: values[:6]), twins(noisy[2]))
    assert_same(mixed.map(lambda values: values[6:]), twins(splits[2]))


def test_in_noise_the_copies_and_then_the_lips_widen_the_passwords_lead(twins, splits, noisy):
    def lead(scores):
        """How far the right password is above the speaker's other two, on average."""
        own = scores.value.view(2, 3, 2, 3).diagonal(dim1=0, dim2=2).permute(2, 0, 1)
        return (own.diagonal(dim1=1, dim2=2) * 3 - own.sum(2)).mean() / 2

    unheard = without_video(noisy[2])
    sound, both = twins(unheard), twins(noisy[2])
    assert lead(both) > lead(sound) + 0.5
    assert lead(sound) > lead(trained(*splits[:2], **TABLES)(unheard)) + 0.5
    assert torch.equal(both.value.argmax(1) % 3, noisy[2].labels % 3)  # the phrase, whoever says it


def test_a_large_background_is_sampled_by_whole_labels(splits):
    (sample,) = some_labels([splits[0]], 4)
    assert sample.labels.bincount().tolist() == [4, 4, 4]
    assert len(sample.speakers.unique()) == 3


def test_the_shape_shows_a_mouth_that_opens_but_not_the_light_or_a_still_face():
    face = torch.randint(100, 150, (1, 144, 180), dtype=torch.uint8).repeat(25, 1, 1)
    motion, times = Motion(shape=True, mouth_centre=(0.5, 0.5)), torch.arange(25) / 25

    def shape(images):
        values = motion(images, times).values[0]
        torch.testing.assert_close(values[:, :64], replace(motion, shape=False)(images, times).values[0])
        return values[:, 64:].norm(dim=1)

    opened = face.clone()
    opened[12:14, 68:76, 80:100] = 0
    assert shape(opened).argmax() == 12 and shape(opened).max() > 10
    assert not shape(face).any()
    assert shape(face + 40 * (torch.arange(25) % 3).byte()[:, None, None]).max() < 1e-3
