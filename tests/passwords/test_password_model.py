import copy
import itertools
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from password_systems import OWN, RICH, SEED, assert_same, own_claims, trained, without_video

from spkrec.batch import Batch, Stream
from spkrec.component import build
from spkrec.data.audio import read_audio
from spkrec.data.synthetic import load_synthetic
from spkrec.data.variants import video_variants
from spkrec.data.video import read_video
from spkrec.errors import InputError
from spkrec.features import Motion
from spkrec.models import GMM, Password
from spkrec.models.base import Example
from spkrec.models.password_levels import mixtures_of, rows_of, transition_tables
from spkrec.models.synchrony import STILL
from spkrec.models.video_states import spanning_pairs
from spkrec.reporting.pictures import as_picture


@pytest.fixture(scope="module")
def compact(splits):
    return trained(*splits[:2])


@pytest.fixture(scope="module")
def rich(splits):
    return trained(*splits[:2], **RICH)


@pytest.fixture(scope="module")
def own(splits):
    return trained(*splits[:2], **OWN, noisy_twin=True)


@pytest.fixture(scope="module")
def long_phrases(tmp_path_factory):
    """Two short phrases may chance to move the lips alike; long ones do not."""
    sizes = {"speakers": 2, "background_speakers": 1, "takes": 4, "phrases": 2, "seconds": 3.0}
    return load_synthetic(tmp_path_factory.mktemp("long"), seed=SEED, video=True, **sizes)


@pytest.fixture(params=["compact", "rich", "own"])
def model(request):
    return copy.deepcopy(request.getfixturevalue(request.param))


def test_it_names_speaker_and_password(model, splits):
    test = splits[2]
    scores = model(test)
    assert torch.equal(scores.value.argmax(1), test.labels)
    by_speaker = scores.parts["speaker_score"].view(6, 2, 3)
    assert torch.equal(by_speaker[..., 0].argmax(1), test.labels // 3)
    assert (by_speaker == by_speaker[..., :1]).all()


def test_the_score_is_the_best_of_all_paths(splits):
    model = trained(*splits[:2], states=3, transition_weight=2.0)
    take = splits[2].select(torch.tensor([0]))
    audio = take.streams["audio"]
    take = replace(
        take,
        streams=take.streams
        | {"audio": audio.keep_frames(torch.arange(audio.times.shape[1])[None] % 16 == 0)},
    )
    frames, conditions, tables = take.streams["audio"].values[0], model.conditions(take)[0], model.tables()
    assert len(conditions.unique()) > 1
    states = mixtures_of(model.ubm, rows_of(model.enrolled.tensors(), torch.tensor([0])))[0]
    emissions = [GMM(**vars(states[state])).log_prob(frames) for state in range(3)]
    best = max(
        sum(emissions[state][t] for t, state in enumerate(path))
        + 2 * sum(tables[conditions[t], path[t - 1], path[t]] for t in range(1, len(path)))
        for path in itertools.combinations_with_replacement(range(3), len(frames))
        if (path[0], path[-1]) == (0, 2)
    )
    expected = best / len(frames) - GMM(**vars(model.ubm)).log_prob(frames).mean()
    assert model(take).value[0, 0].item() == pytest.approx(expected.item(), abs=1e-3)


def test_the_voice_is_discounted_only_above_the_cap(compact, splits):
    model, before = copy.deepcopy(compact), compact(splits[2])
    voice = before.parts["speaker_score"]
    model.voice_discount, model.voice_cap = 0.5, float(voice.max() / 2)
    taken, above = before.value - model(splits[2]).value, voice > model.voice_cap
    torch.testing.assert_close(taken[above], 0.5 * (voice[above] - model.voice_cap))
    assert not taken[~above].any()


def test_the_later_parts_can_be_left_out(splits, compact):
    test = splits[2]
    speaker, hmm = (trained(*splits[:2], up_to=part) for part in ("speaker", "hmm"))
    torch.testing.assert_close(speaker(test).value, compact(test).parts["speaker_score"])
    assert_same(hmm(test), hmm(without_video(test)))
    assert not torch.equal(compact(test).value, compact(without_video(test)).value)


def test_one_password_fits_the_reports_bytes(splits):
    background, enrolment = (
        replace(
            batch,
            streams=batch.streams
            | {"audio": batch.streams["audio"]._replace(values=batch.streams["audio"].values[..., :13])},
        )
        for batch in splits[:2]
    )
    model = Password(iterations=1, passes=1)
    model.fit_background([background.select(background.labels < 2)])
    model.enroll([enrolment.select(enrolment.labels == 0)])
    sizes = {name: tensor.nbytes for name, tensor in model.state_dict().items()}
    assert sum(size for name, size in sizes.items() if "video" not in name) <= 85_256
    assert sizes["background.video_tables"] == 7_296
    assert model.enrolled["gaussians"].shape == (1, 20, 20)


def test_tables_count_arcs_under_each_video_state():
    arcs = torch.ones(2, 2, dtype=torch.bool).triu()
    paths, conditions = torch.tensor([[0, 0, 0, 1, 1, -1]]), torch.tensor([[0, 1, 1, 2, 2, 2]])
    tables = transition_tables(arcs, [paths], [conditions], 3, relevance=1.0).exp()
    expected = [[3 / 5, 2 / 5, 1], [2.6 / 3, 0.4 / 3, 1], [0.6 / 2, 1.4 / 2, 1], [3 / 5, 2 / 5, 1]]
    torch.testing.assert_close(tables, torch.tensor(expected).double())


def test_audio_frames_take_the_pair_that_spans_them():
    motion = Stream(
        torch.zeros(2, 4, 64), torch.tensor([3, 0]), torch.tensor([[0.02, 0.06, 0.1, 0], [0, 0, 0, 0]])
    )
    pairs, filmed = spanning_pairs(motion, torch.tensor([0.01, 0.039, 0.041, 0.11, 0.5]).expand(2, -1))
    assert pairs[0].tolist() == [0, 0, 1, 2, 2]
    assert filmed.tolist() == [[True] * 4 + [False], [False] * 5]


def test_scores_do_not_depend_on_batches(model, splits, monkeypatch):
    _, enrolment, test = splits
    whole = model(test)
    assert_same(
        model(test.select(torch.tensor([3])), torch.tensor([[0, 4], [0, 1]])),
        whole.map(lambda x: x[3, [4, 1]]),
    )
    assert model(test, torch.zeros(0, 2, dtype=torch.long)).value.shape == (0,)
    monkeypatch.setattr("spkrec.models.password_training.GROUP_NUMBERS", 4 * 8 * 16 * 14)
    model.keep(torch.zeros(0, dtype=torch.long))
    model.enroll([enrolment.select(rows) for rows in torch.randperm(len(enrolment)).split(5)])
    assert_same(model(test), whole)


def test_a_loaded_model_scores_the_same(model, splits, device):
    loaded = build(model.spec()).to(device)
    loaded.load_state_dict(model.state_dict())
    assert_same(loaded(splits[2].to(device)).map(torch.Tensor.cpu), model(splits[2]))
    assert_same(loaded.double()(splits[2].to(device)).map(torch.Tensor.cpu), model(splits[2]))


def test_removal_leaves_nothing_and_speakers_can_be_added(model, splits):
    _, enrolment, test = splits
    before = model(test)
    model.keep(torch.tensor([5, 3]))
    assert {len(tensor) for tensor in model.speakers.tensors().values()} == {1}
    model.enroll([enrolment.select(enrolment.labels < 3)])
    assert_same(model(test), before.map(lambda x: x[:, [5, 3, 0, 1, 2]]))


def test_a_new_environment_moves_only_the_ubm(model, splits):
    def coloured(batch):
        audio = batch.streams["audio"]
        return replace(
            batch,
            streams=batch.streams
            | {"audio": audio._replace(values=audio.values + 0.3 * model.ubm.merged()[1].sqrt())},
        )

    background, test = coloured(splits[0]), coloured(splits[2])
    before, fit = copy.deepcopy(model.state_dict()), model.align(test, own_claims(test)).totals.sum()
    model.adapt_environment([background])
    changed = [name for name, tensor in model.state_dict().items() if not torch.equal(tensor, before[name])]
    assert changed == (["background.means", "twin.background.means"] if model.twin else ["background.means"])
    assert model.align(test, own_claims(test)).totals.sum() > fit


def test_takes_too_short_for_a_path(model, splits):
    _, enrolment, test = splits
    for frames, possible in ((4, False), (5, True)):
        scores = model(replace(test, streams=test.streams | {"audio": test.streams["audio"].head(frames)}))
        assert (scores.valid == possible).all()
        assert not scores.value.isnan().any()
    with pytest.raises(InputError, match="too short for 8 states"):
        model.enroll(
            [replace(enrolment, streams=enrolment.streams | {"audio": enrolment.streams["audio"].head(4)})]
        )
    assert model.size == 6


def test_without_video_the_static_table_serves_unless_synchrony_needs_it(compact, rich, splits):
    test = without_video(splits[2])
    assert compact(test).valid.all()
    assert not compact.conditions(test).any()
    assert compact(test).parts["sync_score"].isnan().all()
    assert not rich(test).valid.any()
    assert not rich(Batch({"audio": test.streams["audio"]}, test.labels, test.speakers)).valid.any()


def test_entries_with_and_without_video_share_a_model(splits):
    background, enrolment, test = splits
    model = trained(without_video(background), without_video(enrolment), **RICH)
    model.enroll([enrolment])
    assert model(without_video(test)).valid.tolist() == [[True] * 6 + [False] * 6] * 6
    sync = model(test).parts["sync_score"]
    assert sync[:, :6].isnan().all()
    assert sync[:, 6:].diagonal().mean() > 0.4


@pytest.mark.parametrize("settings", [RICH, OWN], ids=["shared tables", "own tables"])
def test_synchrony_tells_genuine_from_dubbed_shifted_and_frozen(settings, long_phrases, as_batch):
    background, enrolment, test = (
        as_batch(long_phrases.split(name)) for name in ("background", "enroll", "test")
    )
    model = trained(background, enrolment, **settings)

    def parts(kind):
        batch = as_batch(video_variants(long_phrases.split("test"), [kind]))
        return model(batch, own_claims(batch)).parts

    genuine, dubbed = model(test, own_claims(test)).parts, parts("dubbed")
    assert genuine["sync_score"].min() > dubbed["sync_score"].max()
    assert genuine["sync_score"].min() > parts("shifted")["sync_score"].max()
    assert (parts("frozen")["sync_score"] == STILL).all()
    if settings is OWN:
        assert genuine["table_score"].min() > dubbed["table_score"].max()
    else:
        assert genuine["table_score"].isnan().all()


def test_a_noisy_photograph_in_a_moving_hand_is_still(rich, own, splits, talking_faces):
    motions = []
    for take in talking_faces.split("test"):
        images, times = read_video(take)
        sway = torch.sin(7 * times[:, None] + 6 * torch.rand(4)) * torch.tensor([0.02, 0.02, 0.03, 0.03])
        zoom, turn, across, down = sway.unbind(1)
        maps = torch.stack([1 + zoom, turn * 3 / 4, across, -turn * 4 / 3, 1 + zoom, down], 1).view(-1, 2, 3)
        photo = images[len(images) // 2].float().expand(len(images), 1, -1, -1)
        photo = F.grid_sample(photo, F.affine_grid(maps, photo.shape, False), "bicubic", "border", False)[
            :, 0
        ]
        motions.append(Motion(shape=True)((photo + 2 * torch.randn_like(photo)).clamp(0, 255).byte(), times))
    batch = replace(splits[2], streams=splits[2].streams | {"motion": Stream.concatenate(motions)})
    assert (rich(batch).parts["sync_score"] == STILL).all()
    assert (own(batch).parts["sync_score"] == STILL).all()


def test_figures(compact, splits, talking_faces):
    take = talking_faces.split("test")[0]

    def pictures(batch):
        example = Example("$take^$", batch.select(torch.tensor([0])), read_audio(take, 16000), 16000)
        return compact.pictures({"genuine": example}, 0)

    figures = pictures(splits[2])
    assert set(figures) == {"alignment", "motion", "tables"}
    drawn = figures["alignment"].axes[1].lines[0].get_ydata()
    assert (drawn[0], drawn[-1]) == (1, 8)
    assert all(as_picture(figure).width > 500 for figure in figures.values())
    assert set(pictures(without_video(splits[2]))) == {"alignment", "tables"}


def test_a_genuine_and_a_dubbed_path_are_drawn_side_by_side(own, talking_faces, as_batch):
    tests = talking_faces.split("test")
    takes = {"genuine": tests[0], "dubbed": video_variants(tests, ["dubbed"])[0]}
    examples = {
        kind: Example(kind, as_batch([take]), read_audio(take, 16000), 16000) for kind, take in takes.items()
    }
    figures = own.pictures(examples, 0)
    assert set(figures) == {"alignment", "motion", "tables", "paths"}
    assert all(as_picture(figure).width > 500 for figure in figures.values())
    for axes, (kind, example) in zip(figures["paths"].axes, examples.items(), strict=False):
        assert axes.get_title() == f"{kind}: table_score {own(example.batch).parts['table_score'][0, 0]:.2f}"
        assert axes.lines[0].get_ydata()[[0, -1]].tolist() == [1, 8]
