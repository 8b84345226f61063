"""Correct the errors of a noisy channel with a low-density parity-check code.

The decoder passes messages between bits and checks, and stops as soon as every check holds.

    python examples/decoder.py
"""

import numpy as np

import dy2st


def make_code(rng, bits=240, checks_per_bit=3, bits_per_check=6):
    """Gallager's construction. Each row lists the bits whose sum must be even."""
    return np.concatenate([rng.permutation(bits) for _ in range(checks_per_bit)]).reshape(-1, bits_per_check)


@dy2st.to_static(full_graph=True)
def decode(evidence, checks, most_rounds=50):
    """Belief propagation. `evidence` is each bit's log odds of being 0. Gives None if it cannot decode."""
    belief = evidence
    replies = np.zeros(checks.shape)
    for rounds in range(most_rounds):
        bits = belief < 0
        if not np.any(bits[checks].sum(axis=1) % 2):
            return bits, rounds
        opinions = np.tanh((belief[checks] - replies) / 2)
        others = opinions.prod(axis=1, keepdims=True) / opinions
        replies = 2 * np.arctanh(np.clip(others, -0.999999, 0.999999))
        belief = evidence.copy()
        np.add.at(belief, checks, replies)
    return None, most_rounds


def transmit(rng, word, noise):
    """Send 0 as +1 and 1 as -1 through Gaussian noise, and give the evidence that arrives."""
    return 2 * (np.where(word, -1.0, 1.0) + noise * rng.normal(size=len(word))) / noise**2


def main():
    rng = np.random.default_rng(0)
    checks = make_code(rng)
    # Each check covers an even number of bits, so all ones is a word of the code.
    word = np.ones(checks.max() + 1, bool)
    for noise in (0.2, 0.5, 0.65, 0.75, 1.2):
        evidence = transmit(rng, word, noise)
        bits, rounds = decode(evidence, checks)
        outcome = "gave up" if bits is None else f"{np.sum(bits != word)} left"
        flipped = np.sum((evidence < 0) != word)
        print(f"noise {noise:.2f}: {flipped:2} bits flipped, {outcome} after round {rounds}")
    print(f"programs compiled: {len(decode.program_cache)}")


if __name__ == "__main__":
    main()
