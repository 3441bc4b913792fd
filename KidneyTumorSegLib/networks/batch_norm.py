"""Batch normalization that trains in one fused TensorFlow operation."""

from typing import Any

import keras


class FusedBatchNorm(keras.layers.BatchNormalization):
    """Keras's own layer reads the activations many times: a quarter of a CPU training step."""

    def __init__(self, name: str, gamma_initializer: str = "ones") -> None:
        super().__init__(
            momentum=0.97, epsilon=1e-5, gamma_initializer=gamma_initializer, name=name
        )

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not training or keras.backend.backend() != "tensorflow":
            return super().call(inputs, training=training, mask=mask)
        import tensorflow as tf

        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        for moving, batch in [(self.moving_mean, mean), (self.moving_variance, variance)]:
            moving.assign(self.momentum * moving + (1 - self.momentum) * batch)
        return outputs
