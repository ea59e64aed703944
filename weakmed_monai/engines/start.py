"""The weights that training starts from."""

import logging

from ..data.prepare import TrainingData
from ..networks import Segmenter
from .step import TrainingStep

logger = logging.getLogger(__name__)


def load_starting_weights(step: TrainingStep, data: TrainingData) -> None:
    settings, network = data.settings, step.network
    if isinstance(network, Segmenter) and (settings.pretrained or settings.encoder_weights):
        network.load_encoder(settings.encoder_weights)
    else:
        logger.info("%s starts from the weights that it was built with.", type(network).__name__)
    if step.teacher is not None:
        step.teacher.load_state_dict(network.state_dict())
