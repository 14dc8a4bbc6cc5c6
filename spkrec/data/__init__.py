"""From files to batches: manifests, decoding, channels, the feature cache and the synthetic corpus."""

from spkrec.data.augmentation import Augmentation
from spkrec.data.channels import Channel
from spkrec.data.corpus import load_corpus
from spkrec.data.recording import Corpus, Recording
from spkrec.data.sounds import Sounds

__all__ = ["Augmentation", "Channel", "Corpus", "Recording", "Sounds", "load_corpus"]
