"""A corpus of source-filter voices, with passwords and faces if asked, made from a seed."""

from spkrec.data.synthetic.corpus import load_synthetic

__all__ = ["load_synthetic"]
