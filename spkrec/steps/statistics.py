"""Steps that make a vector from a recording's statistics under a background mixture."""

from torch import Tensor

from spkrec.batch import Recordings, Stream
from spkrec.component import Count
from spkrec.functional.mixture import Mixture, Statistics
from spkrec.models.base import count_labels
from spkrec.models.mixtures import label_statistics, load_mixture, recording_statistics
from spkrec.steps.base import Step


class StatisticsVectors(Step):
    """The base of such steps. A subclass stores its mixture in `fit`, and implements `vectors`."""

    components: Count = 256
    iterations: Count = 10  # of EM at full size

    @property
    def ubm(self) -> Mixture:
        return load_mixture(self.background)

    def vectors(self, statistics: Statistics) -> Tensor:
        """Statistics (N,) -> (N, E)."""
        raise NotImplementedError

    def transform(self, stream: Stream) -> Stream:
        return stream.as_vectors(self.vectors(recording_statistics(stream, self.ubm)))

    def pool(self, data: Recordings) -> Tensor:
        return self.vectors(label_statistics(data, self.stream, self.ubm, count_labels(data)))
