"""Manifests, Kaldi folders, trees and trial lists as other tools write them."""

import gzip
import itertools
import json
import shutil

import numpy as np
import pytest
from takes import call, pitches, tone, write

from spkrec.data import Recording, load_corpus, variants
from spkrec.data.audio import probe_all, read_audio
from spkrec.data.corpus import read_recordings
from spkrec.data.recording import Probe
from spkrec.data.splits import assign_splits
from spkrec.errors import InputError
from spkrec.evaluation.score_files import read_scores


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "low.wav", tone(300))
    call(tmp_path / "call.wav"), call(tmp_path / "call.flac"), call(tmp_path / "call.sph", format="NIST")
    return tmp_path


def saved(root, text, name="list.txt"):
    (root / name).write_text(text, encoding="utf-8")
    return root / name


def heard(recordings):
    return [pitches(read_audio(recording, 16000)) for recording in recordings]


def tree(root, names):
    for index, name in enumerate(names):
        write(root / name, tone(200 + 10 * index, 0.2))
    return root


@pytest.mark.parametrize("mark", ",;\t|")
@pytest.mark.parametrize("order", list(itertools.permutations(["path", "speaker", "note"])), ids="-".join)
@pytest.mark.parametrize(
    "notes", [('"Come in', "b", "c"), ('"Come in', "b", 'now"'), ('"a', '"b', '"Oh," I said')]
)
def test_stray_quotes_in_a_transcript_lose_no_row(root, mark, order, notes):
    notes = [note.replace(mark, "") for note in notes]
    rows = [{"path": f"{n}.wav", "speaker": f"s{n}", "note": note} for n, note in enumerate(notes)]
    text = "\n".join(mark.join(cells) for cells in [order, *([row[name] for name in order] for row in rows)])
    found = read_recordings(saved(root, text))
    assert [(row.name, row.speaker, row.extra["note"]) for row in found] == [tuple(r.values()) for r in rows]


@pytest.mark.parametrize(
    "body", ['"a.wav,ann\nb.wav",bob', 'a.wav,"ann\nb.wav,bob"', 'a.wav,"ann\nb.wav,bob']
)
def test_a_stray_quote_in_a_path_or_name_is_refused_by_row(root, body):
    with pytest.raises(InputError, match="row 2: a quote may be unclosed"):
        read_recordings(saved(root, f"path,speaker\n{body}"))


def test_a_spreadsheet_note_may_have_several_lines(root):
    first, second = read_recordings(
        saved(root, 'path,note,speaker\na.wav,"one, ""1""\n\ntwo",ann\nb.wav,,bob')
    )
    assert (first.speaker, first.extra) == ("ann", {"note": 'one, "1"\n\ntwo'})
    assert second.origin.endswith("row 3")


@pytest.mark.parametrize("column", ["channel", "Side"])
@pytest.mark.parametrize("sides", ["01", "AB", "ab"])
def test_each_side_of_a_call_is_a_recording(root, column, sides):
    text = f"path,speaker,split,{column}\ncall.sph,ann,enroll,{sides[0]}\ncall.sph,bob,test,{sides[1]}\n"
    corpus = load_corpus(saved(root, text), seed=0)
    assert heard(corpus.recordings) == [{300}, {900}]
    assert [row.key for row in corpus.recordings] == ["call.sph:A", "call.sph:B"]
    assert corpus.probes[0].digest != corpus.probes[1].digest
    with pytest.raises(InputError, match="same audio"):
        load_corpus(saved(root, text + f"call.sph,cy,enroll,{sides[1]}"), seed=0)


def test_a_side_overlaps_the_mix(root):
    with pytest.raises(InputError, match="same audio"):
        load_corpus(saved(root, "path,speaker,split,side\ncall.wav,a,enroll,\ncall.wav,a,test,B"), seed=0)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("path,speaker,start,stop\nlow.wav,ann,0.25,0.75", None),
        ("file;spk;begin;end\nlow.wav;ann;0,25;0,75", None),
        ("path,speaker,offset,duration\nlow.wav,ann,0.25,0.5", None),
        ("path,speaker,start,end,duration\nlow.wav,ann,0.25,0.75,1", None),
        ("path,speaker,start_sample,end_sample\nlow.wav,ann,4000,12000", None),
        ("ID,duration,wav,start,stop,spk_id\nu1,1.0,low.wav,4000,12000,ann", None),
        ('{"audio_filepath": "low.wav", "offset": 0.25, "duration": 0.5, "label": "ann"}', None),
        ("low.wav x ann 0.25 0.75", "path,_,speaker,start,end"),
        ("fichier,qui,de,à\nlow.wav,ann,0.25,0.75", ["path", "speaker", "start", "end"]),
        ("path,who,t0,t1\nlow.wav,ann,0.25,0.75", "who=speaker,t0=start,t1=end"),
    ],
)
def test_spans_under_other_names(root, text, columns):
    (row,) = read_recordings(saved(root, text), columns)
    assert (row.source, row.speaker, row.start, row.end, row.key) == (
        root / "low.wav",
        "ann",
        0.25,
        0.75,
        "low.wav",
    )


def test_json_lines_may_differ_in_their_keys(root):
    rows = [{"audio_filepath": "low.wav", "label": 7, "duration": 1.04}] * 2001
    rows[-1] = rows[0] | {"offset": 0.5, "duration": 0.25}
    *_, whole, part = read_recordings(saved(root, "\n".join(map(json.dumps, rows))))
    assert [probe.seconds for probe in probe_all([whole, part])] == [1, 0.25]
    assert (part.speaker, part.key) == ("7", "low.wav@0.5-0.75")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,speaker,start,stop\nlow.wav,ann,4000,12000", "past the end.*start_sample"),
        ("path,speaker,offset,duration\nlow.wav,ann,0.8,0.5", "past the end"),
        ("ID,wav,start,stop,spk_id\nu,low.wav,0.25,0.75,ann", "whole number of samples"),
        ("path,speaker,onset,offset\nlow.wav,ann,0.2,0.7", "two columns"),
        ("path,speaker,seg_start,seg_end\nlow.wav,ann,0.2,0.7", "meant to be 'start'"),
        ("path,speaker,start,duration_ms\nlow.wav,ann,0.2,500", "meant to be 'duration'"),
        ("path,speaker,channel_id\ncall.wav,ann,1", "meant to be"),
        ("path,speaker,channel\ncall.wav,ann,phone", "channel is 'phone'"),
        ("path,speaker,channel\nlow.wav,ann,1", "no channel 1"),
        ("wav,spk,client_id\nlow.wav,ann,7", "two columns"),
        ("1 day/low.wav\n2 day/call.wav", "could be speakers, or the sets"),
    ],
)
def test_what_could_be_misread_is_refused(root, text, cause):
    with pytest.raises(InputError, match=cause):
        probe_all(read_recordings(saved(root, text)))


def test_common_voice_and_voxceleb_lists(tmp_path):
    tree(tmp_path, ["clips/a.mp3", "wav/id10001/x/1.wav", "wav/id10001/y/2.wav"])
    text = 'client_id\tpath\tsentence_id\tsentence\tup_votes\tsegment\nann\ta.mp3\t1f\t"Hello\t2\t\n'
    (row,) = read_recordings(saved(tmp_path, text))
    assert (row.source, row.speaker, row.extra["up_votes"]) == (tmp_path / "clips/a.mp3", "ann", "2")
    (row,) = read_recordings(saved(tmp_path, "007 id10001/x/1.wav\n"))
    assert (row.source, row.speaker, row.split) == (tmp_path / "wav/id10001/x/1.wav", "007", None)
    corpus = load_corpus(saved(tmp_path, "1 id10001/x/1.wav\n3 id10001/y/2.wav\n"), seed=0)
    assert [(row.speaker, row.split) for row in corpus.recordings] == [
        ("id10001", "enroll"),
        ("id10001", "test"),
    ]


@pytest.mark.parametrize("field", ["sources", "recording_id", "supervisions"])
def test_lhotse_is_named_with_the_way_to_convert_it(root, field):
    line = json.dumps({"id": "a", "duration": 1.0, field: []})
    (root / "cuts.jsonl.gz").write_bytes(gzip.compress(line.encode()))
    for path in (saved(root, line), root / "cuts.jsonl.gz"):
        with pytest.raises(InputError, match=r"lhotse manifest.*lhotse kaldi export"):
            read_recordings(path)


def kaldi(root, source, segment=None, side=None):
    saved(root, f"r {source}\n", "wav.scp"), saved(root, "u ann\n" if segment else "r ann\n", "utt2spk")
    if segment:
        saved(root, f"u r {segment}\n", "segments")
    if side:
        saved(root, f"r call {side}\n", "reco2file_and_channel")
    return read_recordings(root)


@pytest.mark.parametrize(
    ("source", "segment", "side", "hz"),
    [
        ("sph2pipe -f wav -p -c 1 call.sph |", None, None, 300),
        ("/opt/sph2pipe_v2.5/sph2pipe call.sph -f wav -c2 -p|", "0 1", "B", 900),
        ("flac -c -d -s call.flac |", "0 1.4 1", None, 900),
        ("flac --decode --stdout 'call.flac' |", "0 -1 0", None, 300),
        ("call.sph", None, "B", 900),
        ("call.wav", "0 1", "1", 300),
        ("low.wav", None, "B", 300),
    ],
)
def test_kaldi_names_a_side_in_three_places(root, source, segment, side, hz):
    rows = kaldi(root, source, segment, side)
    assert heard(rows) == [{hz}] and probe_all(rows)[0].seconds == 1 and rows[0].key == rows[0].name


@pytest.mark.parametrize(
    ("source", "segment", "cause"),
    [
        ("sph2pipe -f wav -t 0:0.5 call.sph |", None, "is a pipe"),
        ("sph2pipe -c 1 call.sph | sox - -t wav - speed 0.9 |", None, "is a pipe"),
        ("flac -cds --skip=800 call.flac |", None, "is a pipe"),
        ("flac -cds $(ls) |", None, "is a pipe"),
        ("flac -cs call.wav |", None, "is a pipe"),
        ("sph2pipe -f wav call.sph |", None, "2 channels"),
        ("sph2pipe -c 1 call.sph |", "0 1 1", "channel 0 alone"),
        ("low.wav", "0 1.6", "past the end"),
    ],
)
def test_kaldi_lines_that_mean_other_audio_are_refused(root, source, segment, cause):
    with pytest.raises(InputError, match=cause):
        probe_all(kaldi(root, source, segment))


def test_files_with_unknown_suffixes_are_named(tmp_path, caplog):
    tree(tmp_path, ["ann/0.wav"])
    shutil.copy(tmp_path / "ann/0.wav", tmp_path / "ann/1.wv1"), saved(tmp_path, "Hello", "ann/0.txt")
    assert len(read_recordings(tmp_path)) == 1
    assert "ann/1.wv1" in caplog.text and "0.txt" not in caplog.text


@pytest.mark.parametrize(
    "folders",
    [
        ("dev/ann", "test/bob"),
        ("DR1/ann", "DR2/bob"),
        ("dev-clean/84", "train-clean-100/19", "more/26"),
        ("north/id10001", "south/id10002"),
        ("voices/ann", "voices/bob"),
    ],
)
def test_a_folder_too_high_is_refused(tmp_path, folders):
    tree(tmp_path, [f"{folder}/{take}.wav" for folder in folders for take in range(2)])
    with pytest.raises(InputError, match="a folder too high"):
        load_corpus(tmp_path, seed=0)


def test_speakers_may_be_named_like_parts(tmp_path):
    tree(tmp_path, [f"{name}/0.wav" for name in ("Dev", "Val", "test", "test_1", "test_2")])
    assert len(read_recordings(tmp_path)) == 5


def test_the_notes_name_the_speakers_and_the_kind_of_split(tmp_path):
    tree(tmp_path, ["Dev/0.wav", "Dev/1.wav", "ann/mon/0.wav", "ann/tue/0.wav"])
    speakers, split = load_corpus(tmp_path, seed=0).notes
    assert speakers.endswith("(2): Dev, ann") and "by session for 1 of 2 speakers" in split
    shutil.rmtree(tmp_path / "ann")
    assert "split by take" in load_corpus(tmp_path, seed=0).notes[1]


@pytest.mark.parametrize("sizes", [(1, 1), (9, 1), (5, 5), (2, 2, 2, 2, 2)])
@pytest.mark.parametrize("fraction", [0.01, 0.3, 0.99])
def test_sessions_are_not_divided(tmp_path, sizes, fraction):
    days = [str(day) for day, size in enumerate(sizes) for _ in range(size)]
    rows = [Recording(tmp_path, f"{take}.wav", "ann", session=day) for take, day in enumerate(days)]
    for seed in range(5):
        split = assign_splits(rows, seed, fraction)
        enrolled, tested = (
            {row.session for row in split if row.split == name} for name in ("enroll", "test")
        )
        assert enrolled and tested and not enrolled & tested
        assert assign_splits(rows[::-1], seed, fraction) == split[::-1]


def test_an_outside_background_replaces_the_corpus_s_own(tmp_path):
    tree(tmp_path, ["v/ann/0.wav", "v/ann/1.wav", "v/bob/0.wav", "v/cy/0.wav", "others/dee/0.wav"])
    options = {"seed": 0, "trials": saved(tmp_path, "1 ann/0 ann/1\n0 ann/0 bob/0\n")}
    corpus = load_corpus(tmp_path / "v", background=tmp_path / "others", **options)
    assert [row.speaker for row in corpus.split("background")] == ["dee"]
    with pytest.raises(InputError, match="same audio"):
        load_corpus(tmp_path / "v", background=saved(tmp_path, "x v/ann/1.wav", "b.txt"), **options)


def test_a_trial_list_may_name_sides(root):
    manifest = saved(root, "path,speaker\nlow.wav,ann\ncall.sph,two\n")
    key = "modelid\tsegmentid\tside\ttargettype\nann\tcall\ta\ttarget\nann\tcall\tb\tnontarget\n"
    corpus = load_corpus(manifest, seed=0, trials=saved(root, key, "key.tsv"))
    assert heard(corpus.split("test")) == [{300}, {900}]
    assert corpus.trials == [(("ann", None), 0, True), (("ann", None), 1, False)]


def test_donors_of_dubbed_takes_follow_neither_bytes_nor_order(tmp_path, monkeypatch):
    def donors(rows, version):
        monkeypatch.setattr(
            variants, "probe_all", lambda rows: [Probe(version + row.name, 1) for row in rows]
        )
        return {row.name: row.edit.donor.name for row in variants.video_variants(rows, ["dubbed"])}

    monkeypatch.setattr(variants, "has_video", lambda row: True)
    rows = [Recording(tmp_path, f"{take}.mp4", "ann") for take in range(8)]
    assert len(donors(rows, "old")) == 8 and donors(rows, "old") == donors(rows[::-1], "new")


def test_labels_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "scores.txt", [[2.5, 1], [-0.5, 0], [0.25, -1]])
    trials = read_scores(tmp_path / "scores.txt")
    assert trials.select("score", "target").rows() == [(2.5, True), (-0.5, False), (0.25, False)]
