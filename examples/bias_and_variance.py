"""A stronger penalty trades variance for bias: more and more L2 on 40 noisy points of a sine."""

import numpy as np
from common import change, conclude, figures_option, half_squared_error, panels, print_table
from overfitting_and_early_stopping import NOISE, sine, sine_network

import tinyreg
from tinyreg import optim
from tinyreg import regularizers as reg


def main(figures=None):
    sweep = tinyreg.bias_variance_path(
        sine_network, sine(40, 0), validation=sine(2000, 2), loss=half_squared_error,
        regularizer=reg.L2, strengths=[0, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1],
        optimizer=lambda params: optim.Adam(params, lr=0.01), epochs=2000, batch_size=40,
        samples=20, seed=0, progress=False,
    )  # fmt: skip
    strengths, error, bias, variance = sweep.values()
    rows = {
        f"L2({strength:g})": {"error": error[i], "bias": bias[i], "variance": variance[i]}
        for i, strength in enumerate(strengths)
    }
    print_table("Squared error on fresh points, over 20 resamples of the training points", rows)

    if figures:
        title = "More L2 trades variance for bias: the best is in between"
        with panels(figures / "bias_variance.png", title, size=(6.4, 3.7)) as ax:
            ax.axhline(NOISE**2, color="0.5", linestyle=":", label="noise, a part of the bias")
            sweep.plot([ax])
            ax.set(xlabel="strength of L2", ylabel="squared error on fresh points")

    best = np.argmin(error)
    conclude(
        f"The error is lowest at a strength of {strengths[best]:g}. From no penalty to there, the "
        f"variance {change(variance[0], variance[best])}: the fit depends less on the sample.",
        f"From there to {strengths[-1]:g}, the bias {change(bias[best], bias[-1])}: the network "
        "is too stiff to follow the curve.",
        f"The noise in the targets accounts for {NOISE**2:.2f} of the bias. No model removes that.",
    )


if __name__ == "__main__":
    main(figures_option(__doc__))
