"""Rebuild the backgrounds that ship with the package, from $SPKREC_LARGE and $SPKREC_CORPORA."""

import argparse
import time
from pathlib import Path

from backgrounds import thresholds
from backgrounds.corpora import javanese
from backgrounds.recipes import RECIPES
from backgrounds.sources import split
from backgrounds.training import train
from spkrec.recognizer import shipped
from spkrec.setups import experiment_config, system_spec


def build(name: str, folder: Path) -> None:
    recipe, start = RECIPES[name], time.process_time()
    cohort = recipe.cohort() if recipe.cohort else None
    stream_rows = recipe.stream_rows() if recipe.stream_rows else None
    background = train(system_spec(experiment_config(name)), recipe.training(), cohort, stream_rows)
    found = thresholds.by_corpus(background, recipe.corpora(), recipe.headroom)
    gates = thresholds.against_dubbing(background, split(javanese(), "enroll"))
    background, path = thresholds.with_strictest(background, found, gates), folder / f"{name}.safetensors"
    shipped.save(background, path)
    print(f"{path}: {path.stat().st_size / 1e6:.1f} MB, {time.process_time() - start:.0f} CPU seconds")
    for corpus in found:
        limit = thresholds.from_corpora(background, corpus.__eq__).system.decision.threshold()
        print(f"  threshold on {corpus}: {limit:.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=f"by default {', '.join(RECIPES)}")
    parser.add_argument("--out", type=Path, default=shipped.FOLDER, help="by default the package's folder")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RECIPES):
        parser.error(f"there is no recipe for {min(unknown)}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or RECIPES:
        build(name, options.out)
