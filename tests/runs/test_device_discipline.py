"""Whole runs and `Recognizer` on pretended cards, so that a tensor in the wrong place fails without a GPU.

Work is done on the second card, since a bare `cuda` means the first.
"""

import pytest
import torch
from pretended_cards import pretended_cards

from spkrec import Recognizer, models, steps
from spkrec.cli import overrides
from spkrec.errors import InputError
from spkrec.features import MFCC
from spkrec.ranks import Ranks
from spkrec.recognizer import System
from spkrec.training import driver, trainer
from spkrec.training.hardware import Hardware

FIRST, SECOND = torch.device("cuda:0"), torch.device("cuda:1")
ON_THE_SECOND = "trainer.accelerator=cuda", "trainer.devices=[1]"
SYNTHETIC = "data.speakers=5 data.background_speakers=8 data.takes=4 data.seconds=0.6 figures=false"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + torch.ones(2), "mixes devices"),
        (lambda x: x + torch.ones(2, device="cuda"), "mixes cards"),
        (lambda x: torch.ones(2)[x.long()], "CPU tensor is indexed"),
        (lambda x: x[:1].numpy(), "cannot become an array"),
    ],
)
def test_the_pretence_notices_a_stray_tensor(mistake, message):
    with pretended_cards(), pytest.raises(AssertionError, match=message):
        mistake(torch.ones(2).to(SECOND))


@pytest.mark.parametrize(
    "setup",
    [
        "features=lsp model=vq model.codes=4 decision.calibrate=true decision.false_accept=0.1",
        "features=lpcc features.method=covariance model=gmm model.components=2 model.covariance=full",
        "features.pitch=true model=gmm_ubm model.components=4 model.adaptation=mllr normalization.method=s",
        "model=compensated model.components=2 model.model.components=4 augment.snr_db=[20]",
        "model=supervector model.components=4 features.deltas=1",
        "model=anchor model.components=4 model.space=eigenvoices",
        "model=projected model.components=2 model.epochs=1 model.model.components=2",
        "model=gmm_mlp model.components=4 model.epochs=2 model.impostors=codes model.codes=2",
        "model=mlp model.single_network=true model.epochs=2 optimizer=sgd",
        "model=pnn model.codes=null model.max_seconds=1 model.output=log_posterior",
        "model=hmm model.topology=left_to_right model.components=1 model.iterations=1",
        "model=dtw",
        "model=fusion +model.members.gmm_ubm.model.components=2 +model.members.vq.model.codes=2",
        "steps=[ivector,pca,lda,wccn,length_norm] model=plda steps.ivector.components=2 steps.ivector.size=6 "
        "steps.ivector.iterations=2 steps.ivector.passes=2 "
        "normalization.method=s normalization.symmetric=true",
        "features=fbank steps=network network=xvector loss=margin model=cosine network.channels=8 "
        "network.pooled=8 network.size=8 steps.network.epochs=1 steps.network.crop_seconds=0.3 "
        "steps.network.time_mask=0.1 steps.network.band_mask=0.1 steps.network.colour=0.1",
        "experiment=password_video model.components=4 model.video_states=2 data.phrases=2 "
        "data.speakers=3 data.background_speakers=3 streams.motion.radius=2",
    ],
    ids=lambda setup: next(word for word in setup.split() if word.startswith(("model=", "experiment="))),
)
def test_a_run_keeps_to_its_card_and_gives_the_cpus_scores(run, setup):
    defaults = *SYNTHETIC.split(), "decision.false_accept=null", "trainer.accelerator=cpu"
    cpu = run(*setup.split(), defaults=defaults, into="cpu").scores["score"]
    with pretended_cards(free_bytes=1 << 27) as cards:  # a large card's chunks are slow on a CPU
        Hardware().local_devices()  # which tries the first card
        cards.used.clear()
        job = run(*setup.split(), *ON_THE_SECOND, defaults=defaults, into="gpu")
    assert cards.used == {1} and job.record["device"] == "cuda:1" and job.metrics["invalid_trials"] == 0
    assert 0 < (cpu - job.scores["score"]).abs().mean() < 0.02 * cpu.std()  # unequal: the torch forms ran


def test_lightning_trains_on_the_jobs_card(run, calls):
    fits = calls(trainer.Trainer, "fit")
    with pretended_cards():
        run("model=gmm_ubm", "model.components=2", "callbacks=checkpoint", *ON_THE_SECOND)
    assert {fitting.strategy.root_device for fitting, *_ in fits} == {SECOND}


def test_a_recognizer_works_on_its_card_and_its_file_anywhere(voices, tmp_path):
    def recognizer(device):
        before = {"vector": steps.Supervector(components=2, iterations=2)}
        return Recognizer(System(front_ends={"audio": MFCC()}, steps=before, model=models.Cosine()), device)

    def answers(recognizer):
        speaker = recognizer.entries[0][0]
        take = min((voices / speaker).iterdir())
        found = recognizer.verify(take, speaker), *recognizer.identify([take]), recognizer.match(take, take)
        return (
            [match.score for match in found],
            recognizer.embed(take)[0],
            recognizer.system.decision.threshold(),
        )

    on_cpu = recognizer("cpu")
    on_cpu.enroll(voices / "manifest.csv")
    with pretended_cards() as cards:
        on_card = recognizer("cuda:1")
        on_card.enroll(voices / "manifest.csv")
        on_card.save(tmp_path / "model.safetensors")
        loaded = Recognizer.load(tmp_path / "model.safetensors", SECOND)
        found = [answers(on_card), answers(loaded)]
        loaded.remove(loaded.entries[-1][0])
        assert cards.used == {1}
        found.append(answers(on_card.to("cuda")))
        assert on_card.system.device == FIRST
        with pytest.raises(InputError, match="cuda:2 cannot be used"):
            on_card.to("cuda:2")
    found.append(answers(Recognizer.load(tmp_path / "model.safetensors")))
    torch.testing.assert_close(found, [answers(on_cpu)] * 4, atol=1e-3, rtol=1e-3)


def launch_as(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def test_a_launched_rank_joins_and_works_on_its_own_card(run, monkeypatch):
    def refuse(*_):
        raise InputError(f"joined on card {torch.cuda.current_device()}")

    launch_as(monkeypatch, RANK=3, WORLD_SIZE=4, LOCAL_RANK=1)
    monkeypatch.setattr(torch.distributed, "init_process_group", refuse)
    with pretended_cards():
        job = run("trainer.accelerator=cuda", "trainer.devices=2", "trainer.num_nodes=2", status=1)
        devices = Hardware("cuda", devices=2).local_devices()
    assert "joined on card 1" in job.err
    ranks = [driver.RunDriver(None, devices, Ranks(rank, 4), None, None) for rank in range(4)]
    assert [rank.device for rank in ranks] == [FIRST, SECOND, FIRST, SECOND]


def test_srun_that_spreads_one_nodes_ranks_is_refused_before_any_work(run, monkeypatch, tmp_path):
    launch_as(monkeypatch, SLURM_PROCID=1, SLURM_STEP_NUM_TASKS=2, SLURM_LOCALID=0)
    with pretended_cards():
        job = run("trainer.accelerator=cuda", "trainer.devices=2", status=2)
    assert "--ntasks-per-node=2" in job.err and not any(tmp_path.iterdir())


def test_jobs_that_run_at_once_take_cards_in_turn(run, monkeypatch):
    monkeypatch.setattr(overrides, "_at_once", lambda *_: 2)  # joblib's own processes would see no pretence
    with pretended_cards():
        sweep = run("-m", "model=cosine", "features.order=8,10,12", "trainer.accelerator=auto")
    assert [job.record["device"] for job in sweep.jobs] == ["cuda:0", "cuda:1", "cuda:0"]


def test_a_card_that_torch_cannot_run_is_passed_over(monkeypatch):
    def without_code(*_):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.Tensor, "exp_", without_code)
    with pretended_cards():
        assert Hardware().local_devices() == [torch.device("cpu")]
        with pytest.raises(InputError, match="torch can use no GPU"):
            Hardware("cuda").local_devices()


def test_a_job_that_was_finished_on_the_cpu_keeps_that_device(run):
    run("model=cosine")
    with pretended_cards():
        again = run("model=cosine", "trainer.accelerator=auto")
    assert "finished earlier" in again.out and again.record["device"] == "cpu"
