"""The commands and their options. Each calls the function of its name in the module that is named here."""

import argparse
from pathlib import Path


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("spkrec", description="Speaker recognition: experiments and enrolment.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str, json: bool = False) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(module=module)
        if module in ("enrolment", "extract"):
            added.add_argument("model_file", type=Path, help="such as voices.safetensors")
            added.add_argument(
                "--plugin", action="append", default=[], metavar="MODULE", help="import your own components"
            )
        if json:
            added.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
        return added

    command("run", "run", "train and evaluate a system, or a sweep of them (-m)")
    report = command("report", "evaluate", "rebuild a sweep's table, summary.csv and figure")
    report.add_argument("sweep", type=Path)
    evaluate = command("evaluate", "evaluate", "compute metrics from any tool's score file", json=True)
    evaluate.add_argument("scores", type=Path, help="a score file, or a run's folder")
    evaluate.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also give the metrics for each of its values",
    )
    evaluate.add_argument(
        "--recordings",
        type=Path,
        metavar="FILE",
        help="a table of the tests, with `path` and the columns for --by",
    )
    evaluate.add_argument("--worst", type=int, metavar="N", help="list the N worst speakers and recordings")
    compare = command(
        "compare", "compare", "paired differences, DET curves and tables for a paper", json=True
    )
    compare.add_argument(
        "systems", nargs="+", type=Path, metavar="RUN_OR_SCORES", help="runs, sweeps or score files"
    )
    compare.add_argument(
        "--name",
        action="append",
        default=[],
        dest="names",
        metavar="NAME",
        help="what to call each system, in order",
    )
    compare.add_argument(
        "--metric",
        action="append",
        default=[],
        dest="metrics",
        metavar="KEY",
        help="one to show; the first one ranks",
    )
    for reading in (evaluate, compare):
        _add_score_options(reading)
    evaluate.set_defaults(p_target=0.01)
    enroll = command("enroll", "enrolment", "create a model file, or add speakers to one")
    enroll.add_argument(
        "paths",
        nargs="+",
        type=Path,
        metavar="path",
        help="a manifest, or a folder of speakers' folders; with --speaker, files and folders of takes",
    )
    setup = enroll.add_mutually_exclusive_group()
    setup.add_argument(
        "--experiment", help="the set-up (default: speaker, or password where there are phrases)"
    )
    setup.add_argument(
        "--from", type=Path, dest="run", metavar="RUN_DIR", help="reuse a background and threshold"
    )
    enroll.add_argument("--speaker", help="whose takes the paths are")
    enroll.add_argument("--phrase", help="the password that those takes say")
    enroll.add_argument("--replace", action="store_true", help="replace names that are already enrolled")
    enroll.add_argument(
        "--pooled", action="store_true", help="fit the background to those who enrol, and use no shipped one"
    )
    remove = command("remove", "enrolment", "remove a speaker, or one of their passwords")
    identify = command("identify", "enrolment", "say who speaks in each file, or unknown", json=True)
    identify.add_argument("files", nargs="+", metavar="file")
    identify.add_argument("--closed-set", action="store_true", help="always name the best match")
    verify = command(
        "verify", "enrolment", "check a claim: exit 0 to accept, 1 to reject, 2 on error", json=True
    )
    verify.add_argument("file")
    for claim in (remove, verify):
        claim.add_argument("--speaker", required=True)
        claim.add_argument("--phrase", help="default: all of the speaker's passwords")
    command("info", "enrolment", "list a model file's set-up, entries and bytes by part", json=True)
    command("export", "enrolment", "write the compact model alone").add_argument("out", type=Path)
    match = command("match", "match", "is it the same person? exits as verify does", json=True)
    match.add_argument("first", metavar="file")
    match.add_argument("second", metavar="file")
    match.add_argument(
        "--experiment", default="speaker", help="a set-up with a shipped background (default: speaker)"
    )
    for deciding in (enroll, match):
        deciding.add_argument(
            "--false-accept", type=float, metavar="RATE", help="for the threshold (default: 0.01)"
        )
    extract = command("extract", "extract", "write each recording's vector, or its frames")
    extract.add_argument("path", type=Path, help="a manifest, a folder or one recording")
    extract.add_argument("--out", type=Path, required=True, metavar="FILE", help="an .npz, or a Kaldi .ark")
    extract.add_argument("--frames", action="store_true", help="the front end's frames, in place of vectors")
    for computing in (enroll, remove, identify, verify, match, extract):
        computing.add_argument("--device", help="such as cuda or cuda:1 (default: cpu)")
    cache = command("cache", "cache", "report the size of the cache, or clear it")
    cache.add_argument("--clear", action="store_true", help="delete everything in it")
    cache.add_argument("--cache-dir", type=Path, metavar="DIR", help="default: the one that runs use")
    command(
        "doctor", "doctor", "report the installation and, on a GPU, check and time the kernels", json=True
    )
    return parser


def _add_score_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--trials", type=Path, help="a key that says which trials count, and which are targets"
    )
    command.add_argument("--out", type=Path, metavar="DIR", help="a folder for the results and figures")
    command.add_argument("--calibrated", action="store_true", help="the scores are log-likelihood ratios")
    command.add_argument(
        "--p-target", type=float, metavar="P", help="the target prior of the DCF (default: 0.01)"
    )
    command.add_argument(
        "--columns",
        metavar="NAMES",
        help="the score file's columns in order, from enrol, test, score, label, true_speaker, side, "
        "and _ for one to skip; or renames, such as dist=score",
    )
    command.add_argument("--trial-columns", metavar="NAMES", help="the same for --trials")
