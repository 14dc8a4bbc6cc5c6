import csv
import shutil
import tarfile
import unicodedata

import pytest
from takes import speaker_tree, speech, write

from spkrec.data import load_corpus
from spkrec.data.corpus import read_recordings
from spkrec.data.librispeech import load_librispeech
from spkrec.errors import InputError

CLEAN = """path,speaker,split,start,end
ann/0.wav,ann,enroll,,
ann/1.wav,ann,test,0.25,0.75
bob/0.wav,bob,enroll,0.5,
bob/1.wav,bob,test,,
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("0.25", "0,25").replace("0.75", "0,75")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def root(tmp_path):
    speaker_tree(tmp_path / "corpus")
    return tmp_path / "corpus"


def load(root, text, **options):
    (root / "list.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_corpus(root / "list.csv", seed=0, **options)


def names(recordings):
    return sorted(recording.name for recording in recordings)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",,\n", "\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("enroll", "Enrol"),
        f"{HEADER.title()}\n{BODY}",
        f'"My 5 speakers; path, speaker and more\n\n{CLEAN}',
        "\n".join(f"note,{line}" for line in CLEAN.splitlines()),
        "\n".join([HEADER, *reversed(BODY.splitlines()), HEADER]),
        "\ufeffTakes;;\r\n;;\r\n" + SEMICOLONS.replace("/", "\\").replace("\n", "\r\n"),
    ],
    ids=range(17),
)
def test_spreadsheet_forms_equal_the_clean_manifest(root, text):
    assert load(root, text).fingerprint() == load(root, CLEAN).fingerprint()


def test_manifest_values(root):
    text = "path,speaker,phrase,session,video,start,end\nann/0.wav, ann ,open,day\xa01,bob/0.wav,0.25,1\n"
    (root / "list.csv").write_text(text, encoding="utf-8")
    (row,) = read_recordings(root / "list.csv")
    assert (row.source, row.video) == (root / "ann/0.wav", root / "bob/0.wav")
    assert (row.entry, row.session, row.start, row.end) == (("ann", "open"), "day 1", 0.25, 1)
    assert row.describe() == "ann/0.wav [0.25 s to 1 s] (list.csv row 2)"


def test_names_stay_text_in_trees_and_manifests(tmp_path):
    speakers = ["007", "NA", "=1+1", "Smith, J", "محمد علي", "Zoé"]
    rows = speaker_tree(tmp_path, [unicodedata.normalize("NFD", name) for name in speakers], 2)
    with (tmp_path / "list.csv").open("w", newline="", encoding="utf-8") as file:
        composed = [(unicodedata.normalize("NFC", path), speaker) for path, speaker in rows]
        csv.writer(file).writerows([("path", "speaker"), *composed])
    tree, listed = load_corpus(tmp_path, seed=0), load_corpus(tmp_path / "list.csv", seed=0)
    assert {recording.speaker for recording in tree.recordings} == set(speakers)
    assert tree.fingerprint() == listed.fingerprint()


def test_bad_rows_are_listed_at_once(root):
    bad = {
        ",ann,test": "path is empty",
        "a.wav,,test": "speaker is empty",
        "a.wav,ann,train": "split is 'train'",
        "https://example.invalid/a.wav,ann,test": "is a URL",
        "a.wav,ann,test,nan,": "start is 'nan'",
        "a.wav,ann,test,2,1": "not after start",
        'a.wav,ann,test,"1,250",': "may be 1.250 or 1250",
        "a.wav,Smith, J,test,0,1": "more cells",
        'a.wav,"ann,test\nb.wav,bob,test': "quote may be unclosed",
    }
    with pytest.raises(InputError) as caught:
        load(root, "\n".join([HEADER, *bad]))
    for row, (line, cause) in enumerate(
        zip(str(caught.value).splitlines()[1:], bad.values(), strict=True), 2
    ):
        assert f"list.csv row {row}: " in line and cause in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a header"),
        (BODY, "needs a header"),
        (HEADER, "lists no recordings"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.replace("bob", "Zoé").encode("cp1252"), "CSV UTF-8"),
        (CLEAN.replace("split", "spilt"), "meant to be 'split'"),
        (CLEAN.replace("start", "Start (s)"), "meant to be 'start'"),
        (CLEAN.replace("split", "speaker"), "two columns"),
        (CLEAN + "bob/2.wav,bob\n", r"row 6\): split is empty"),
        (CLEAN.replace("test", "enroll"), "nothing to test"),
        (CLEAN.replace("enroll", "dev"), "nothing to enrol"),
    ],
    ids=range(11),
)
def test_unusable_manifests(root, text, cause):
    with pytest.raises(InputError, match=cause):
        load(root, text)


def test_manifests_have_a_size_limit(root, monkeypatch):
    monkeypatch.setattr("spkrec.lists.text.MAX_MEGABYTES", 1)
    with pytest.raises(InputError, match="limit of 1 MB"):
        load(root, CLEAN + "\n" * (1 << 20))


def test_trees_have_sessions_and_skip_what_is_hidden(root, caplog):
    write(root / "cy/book/chapter/a.FLAC", speech(20))
    for junk in ("ann/.DS_Store", "ann/._0.wav", "ann/notes.txt", "__MACOSX/ann/0.wav", "x.wav", "docs/a.md"):
        (root / junk).parent.mkdir(parents=True, exist_ok=True)
        (root / junk).write_text("junk")
    (root / "bob/loop").symlink_to(root)
    *flat, nested = read_recordings(root)
    assert len(flat) == 8 and {recording.session for recording in flat} == {None}
    assert (nested.name, nested.speaker, nested.session) == ("cy/book/chapter/a.FLAC", "cy", "book/chapter")
    assert "x.wav" in caplog.text and "docs" in caplog.text
    for path, cause in (("ann", "no recordings in speakers"), ("x.wav", "one recording"), ("no", "no such")):
        with pytest.raises(InputError, match=cause):
            read_recordings(root / path)


def test_the_split_follows_the_seed_and_not_the_order_or_place(root, tmp_path):
    rows = [f"{recording.name},{recording.speaker}" for recording in read_recordings(root)]
    corpus = load_corpus(root, seed=0)
    assert [recording.speaker for recording in corpus.split("test")] == ["ann", "bob"]
    moved = shutil.copytree(root, tmp_path / "moved")
    assert load(moved, "\n".join(["path,speaker", *reversed(rows)])).fingerprint() == corpus.fingerprint()
    assert len({load_corpus(root, seed=seed).fingerprint() for seed in range(4)}) > 1
    write(moved / "ann/0.wav", speech(99))
    assert load_corpus(moved, seed=0).fingerprint() != corpus.fingerprint()


def test_every_password_keeps_an_enrolment_take(root):
    rows = [f"ann/{take}.wav,ann,{phrase}," for take, phrase in enumerate("aaab")]
    text = "\n".join(["path,speaker,phrase,split", *rows, "bob/0.wav,bob,a,background"])
    corpus = load(root, text, test_fraction=0.99)
    assert sorted(recording.phrase for recording in corpus.split("enroll")) == ["a", "b"]
    assert (len(corpus.split("test")), len(corpus.split("background"))) == (2, 1)
    with pytest.raises(InputError, match="test_fraction"):
        load(root, text, test_fraction=1)


@pytest.mark.parametrize(
    "row",
    [
        "bob/1.wav,bob,enroll",
        "bob/../bob/1.wav,cy,background",
        "copy.wav,bob,dev",
        "ann/1.wav,ann,enroll,0.7,1",
        "ann/1.wav,ann,enroll",
    ],
)
def test_tests_share_no_audio_with_other_splits(root, row):
    shutil.copy(root / "bob/1.wav", root / "copy.wav")
    with pytest.raises(InputError, match=r"the test \w+/1.wav .* same audio as .*row 6"):
        load(root, CLEAN + row)
    assert len(load(root, CLEAN + row, allow_overlap=True).recordings) == 5


def test_segments_that_touch_are_distinct(root):
    corpus = load(root, CLEAN + "ann/1.wav,ann,enroll,0,0.25\nann/1.wav,ann,enroll,0.75,")
    assert len({probe.digest for probe in corpus.probes}) == 6


def kaldi_folder(root, **tables):
    (folder := root / "data/eval").mkdir(parents=True)
    for name, text in tables.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def test_kaldi_folders_with_segments_and_trials(root):
    folder = kaldi_folder(
        root,
        wav_scp=f"A ann/0.wav\nB {root}/bob/0.wav\n",
        segments="a1 A 0 0.5\na2 A 0.5 -1\nb1 B 0.00 0.50\nb2 B 0.50 1.01\n",
        utt2spk="a1 ann\na2 ann\nb1 bob\nb2 bob\n",
        trials="ann a2 target\nann b2 nontarget\nbob b2 target\n",
    )
    corpus = load_corpus(folder, seed=0, trials=folder / "trials")
    assert names(corpus.split("enroll")) == ["a1", "b1"]
    assert [(test.name, test.start, test.end) for test in corpus.split("test")] == [
        ("a2", 0.5, None),
        ("b2", 0.5, 1.01),
    ]
    assert corpus.trials == [(("ann", None), 0, True), (("ann", None), 1, False), (("bob", None), 1, True)]


def test_kaldi_pipes_are_refused_and_not_run(root):
    scp = f"A touch {root}/ran |\nB bob/0.wav\nB bob/1.wav\nC bob/2.wav\n"
    with pytest.raises(InputError) as caught:
        read_recordings(kaldi_folder(root, wav_scp=scp, utt2spk="A ann\nB bob\nD dee\n"))
    for cause in (
        "wav.scp line 1: 'touch",
        "is a pipe",
        "B is already",
        "C is not in utt2spk",
        "D has no audio",
    ):
        assert cause in str(caught.value)
    assert not (root / "ran").exists()


def with_trials(root, text):
    (root / "trials.txt").write_text(text)
    return load_corpus(root, seed=0, trials=root / "trials.txt")


def test_voxceleb_trials_enrol_recordings(root):
    write(root / "cy/0.wav", speech(30))
    corpus = with_trials(root, "1 ann/0.wav ann/1.wav\n0 ann/1.wav bob/0.wav\n0 ann/1.wav bob/1.wav\n")
    enrolled = [(recording.speaker, recording.identity) for recording in corpus.split("enroll")]
    assert enrolled == [("ann/0.wav", "ann"), ("ann/1.wav", "ann")]
    tests = corpus.split("test")
    assert [(entry[0], tests[test].name, target) for entry, test, target in corpus.trials] == [
        ("ann/0.wav", "ann/1.wav", True),
        ("ann/1.wav", "bob/0.wav", False),
        ("ann/1.wav", "bob/1.wav", False),
    ]
    assert names(corpus.split("background")) == ["cy/0.wav"]
    same = '\ufeffann/1 bob/1 NonTarget\r\n\r\n"ann/1.wav" bob\\0.wav nontarget\r\nann/0\tann/1.m4a\ttarget'
    assert with_trials(root, same).fingerprint() == corpus.fingerprint()
    assert with_trials(root, same.replace("NonTarget", "target")).fingerprint() != corpus.fingerprint()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("enrol test label", "no trials"),
        ("1 ann/0.wav ann/0.wav", "same audio"),
        ("1 ann/0.wav ann/9.wav", "line 1: ann/9.wav is not in the corpus"),
        ("1 ann/0.wav 1.wav", "any of 2 recordings"),
        ("1 ann/0.wav ann/1.wav\nann/0.wav ann/1.wav", "line 2: expected"),
        ("1 ann/0.wav ann/1.wav\nn/a ann/0.wav bob/1.wav", "line 2: expected a label .* found 'n/a'"),
        ("ann/0.wav ann/1.wav", "expected lines like"),
        ("".join(f"ann ann/{take}.wav target\n" for take in range(4)), "no recording is left to enrol ann"),
    ],
)
def test_bad_trial_lists(root, text, cause):
    with pytest.raises(InputError, match=cause):
        with_trials(root, text)


@pytest.fixture
def offline(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("no network")

    monkeypatch.setattr("torchaudio.datasets.librispeech.download_url_to_file", refuse)


def test_librispeech_is_unpacked_and_follows_the_protocol(tmp_path, offline):
    chapters = [("19", "1", 11, 3.2), ("19", "2", 6, 3.2), ("26", "3", 10, 3.0), ("26", "4", 11, 1.0)]
    for speaker, chapter, count, seconds in chapters:
        for take in range(count):
            path = tmp_path / f"made/dev-clean/{speaker}/{chapter}/{speaker}-{chapter}-{take:04}.flac"
            write(path, speech(100 * int(chapter) + take, seconds))
    with tarfile.open(tmp_path / "dev-clean.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(tmp_path / "made", "LibriSpeech")
    same, cross = (load_librispeech(tmp_path, seed=0, cross_chapter=cross) for cross in (False, True))
    assert [take.session for take in same.split("enroll")] == ["1"] * 7 + ["3"] * 7
    assert [take.session for take in same.split("test")] == ["1"] * 3 + ["3"] * 3
    assert [take.session for take in cross.split("test")] == ["2"] * 5
    assert cross.split("enroll") == same.split("enroll") and len(set(names(same.recordings))) == 20
    assert {probe.seconds for probe in same.probes} == {3}


def test_a_failed_download_says_what_to_do_and_leaves_no_corpus(tmp_path, offline):
    with pytest.raises(InputError, match=r"no network.*save dev-clean\.tar\.gz"):
        load_librispeech(tmp_path, seed=0)
    assert not (tmp_path / "LibriSpeech/dev-clean").exists()
