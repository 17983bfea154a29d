"""Trains a Keras model on batches that a LuaJIT and a C# process put into a store.

Run it with `make train`. It fails unless both producers finish and the loss falls.
"""

import subprocess
import sys
from pathlib import Path

import tensorflow as tf

import dlferry
import dlferry.tensorflow

EPOCHS, STEPS = 5, 80


def train(store: dlferry.Store) -> list[float]:
    """The loss of each epoch."""
    spec = {"x": tf.TensorSpec([None, 2], tf.float32), "y": tf.TensorSpec([None, 1], tf.float32)}
    batches = dlferry.tensorflow.queue(store, "batch/", spec, timeout=60)

    keras = tf.keras
    keras.utils.set_random_seed(0)
    layers = [keras.Input([2]), keras.layers.Dense(32, "relu"), keras.layers.Dense(1, "sigmoid")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(
        batches.map(lambda batch: (batch["x"], batch["y"])),
        epochs=EPOCHS,
        steps_per_epoch=STEPS,
        shuffle=False,
        verbose=2,
    )
    return list(history.history["loss"])


def main(producer_dll: str) -> None:
    commands = [["luajit", str(Path(__file__).with_name("producer.lua"))], ["dotnet", producer_dll]]
    each = EPOCHS * STEPS // len(commands)
    # The store holds a fraction of the batches, so the producers keep to the trainer's pace.
    with dlferry.Store(capacity=256 * 1024) as store:
        producers = [subprocess.Popen([*command, store.name, str(each)]) for command in commands]
        try:
            losses = train(store)
            failed = [producer.args for producer in producers if producer.wait(60)]
        finally:
            for producer in producers:
                producer.kill()
    if failed:
        sys.exit(f"a producer failed: {failed}")
    if not losses[-1] < losses[0] / 2:
        sys.exit(f"the loss did not fall to half: {losses}")
    print(f"The loss fell from {losses[0]:.3f} to {losses[-1]:.3f}.")


if __name__ == "__main__":
    main(sys.argv[1])
